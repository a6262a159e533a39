# shellcheck shell=bash
# Functions that find the tools of a build, for the other scripts to source.
# On Debian they install what is missing, and say so first. Elsewhere they name it and stop.
# All their messages go to standard error.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/emc2d
venv=$cache/venv
least_julia=1.10

say() {
    echo "emc2d: $*" >&2
}

die() {
    say "$*"
    exit 1
}

run() {
    say "$*"
    "$@"
}

have() {
    command -v "$1" >/dev/null
}

on_debian() {
    grep -qsx 'ID=debian' /etc/os-release
}

# at_least VERSION LEAST
at_least() {
    local major minor least_major least_minor
    IFS=. read -r major minor _ <<<"$1"
    IFS=. read -r least_major least_minor _ <<<"$2"
    ((major > least_major || (major == least_major && minor >= least_minor)))
}

install_system_packages() {
    on_debian || die "please install this, then run again: $*"
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    if [[ $(id -u) != 0 ]]; then
        have sudo || die "please run this as root, then run again: apt-get install $*"
        as_root=(sudo "${as_root[@]}")
    fi
    say "installing with apt-get: $*"
    # One unreachable source fails the update, though the others may hold what is needed.
    "${as_root[@]}" apt-get update -qq >&2 || say "apt-get update failed; trying the lists at hand"
    "${as_root[@]}" apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=300 \
        "$@" >&2 || die "could not install: $*"
}

# Each command comes in the Debian package of the same name.
need_commands() {
    local name missing=()
    for name in "$@"; do
        have "$name" || missing+=("$name")
    done
    ((${#missing[@]} == 0)) || install_system_packages "${missing[@]}"
}

# Installs pip requirements in a private environment, leaving the user's Python alone.
install_python_packages() {
    on_debian || die "please install this (pip has it), then run again: $*"
    need_commands python3
    if ! "$venv/bin/python" -m pip --version &>/dev/null; then
        python3 -c 'import ensurepip' 2>/dev/null || install_system_packages python3-venv
        say "making a private Python environment in $venv"
        python3 -m venv --clear "$venv" >&2 || die "could not make $venv"
    fi
    say "installing with pip in $venv: $*"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@" >&2 ||
        die "could not install: $*"
}

need_rust() {
    have cargo || die "please install Rust (https://rustup.rs), then run again"
}

# need_rust_component COMPONENT CARGO_COMMAND
need_rust_component() {
    cargo "$2" --version &>/dev/null && return
    have rustup || die "please install Rust's $1, then run again"
    say "installing with rustup: $1"
    rustup component add "$1" >&2 || die "could not install: $1"
}

# The bundled HDF5 needs make, and a newer CMake than Debian 12's. Exports CMAKE, which cargo reads.
need_cmake() {
    local least=3.26 candidate version
    need_commands make
    for candidate in "${CMAKE:-cmake}" "$venv/bin/cmake"; do
        version=$("$candidate" --version 2>/dev/null | sed -n 's/^cmake[0-9]* version //p') || continue
        if at_least "$version" "$least"; then
            CMAKE=$(command -v "$candidate")
            export CMAKE
            return
        fi
    done
    install_python_packages "cmake>=$least"
    export CMAKE=$venv/bin/cmake
}

# need_python_packages NAME==VERSION... sets `python` to an interpreter that has them all.
need_python_packages() {
    local check='import sys, importlib.metadata as m
sys.exit(any(m.version(name) != wanted for name, wanted in (a.split("==") for a in sys.argv[1:])))'
    for python in python3 "$venv/bin/python"; do
        "$python" -c "$check" "$@" 2>/dev/null && return
    done
    install_python_packages "$@"
}

# need_pkg_config_modules MODULE:DEBIAN_PACKAGE...
need_pkg_config_modules() {
    local pair missing=()
    need_commands pkg-config
    for pair in "$@"; do
        pkg-config --exists "${pair%:*}" || missing+=("${pair#*:}")
    done
    ((${#missing[@]} == 0)) || install_system_packages "${missing[@]}"
}

# PoCL's package does not bring the loader through which programs reach it.
need_pocl() {
    local missing=()
    compgen -G '/etc/OpenCL/vendors/*pocl*' >/dev/null || missing+=(pocl-opencl-icd)
    ! on_debian || [[ $(/sbin/ldconfig -p) == *libOpenCL.so.1* ]] || missing+=(ocl-icd-libopencl1)
    ((${#missing[@]} == 0)) || install_system_packages "${missing[@]}"
}

need_octave() {
    have octave && have mkoctfile && return
    install_system_packages octave octave-dev
}

# Sets `julia` if there is one.
find_julia() {
    local version
    for julia in julia "$cache/julia/bin/julia"; do
        version=$("$julia" --version 2>/dev/null | sed -n 's/^julia version //p') || continue
        at_least "$version" "$least_julia" && return
    done
    julia=
    return 1
}

# Sets `julia`. Debian has no package of it, so it comes from conda-forge.
# Where it cannot be had, `julia` is empty and `skipped` says so, but under CI that is a failure.
need_julia() {
    skipped=
    find_julia && return
    if ! on_debian || ! have micromamba; then
        local remedy="install Julia $least_julia or later (https://julialang.org)"
        [[ ${CI:-false} == false ]] || die "CI skips nothing: please $remedy, then run again"
        skipped="; Julia was skipped: to test it, $remedy"
        return
    fi
    say "installing with micromamba in $cache/julia: julia (1.3 GB)"
    rm -rf "$cache/julia"
    micromamba create --quiet --yes --prefix "$cache/julia" --override-channels --channel conda-forge \
        julia=1.12 >&2 || die "could not install: julia"
    find_julia || die "could not run the julia in $cache/julia"
}

# passed WHAT is a test script's last line.
passed() {
    say "$1 passed in $SECONDS s${skipped:-}"
}
