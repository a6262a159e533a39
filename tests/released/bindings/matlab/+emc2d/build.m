function build(prefix, folder)
    % EMC2D.BUILD  Compile the MEX file, which is needed once.
    %   EMC2D.BUILD links it to the library that was installed with this package, and again after
    %   the installation has been moved.
    %   EMC2D.BUILD(PREFIX) links it to the library installed under PREFIX.
    %   EMC2D.BUILD(PREFIX, FOLDER) writes it to FOLDER, for you to add to the path. PREFIX may be ''.
    home = fileparts(fileparts(mfilename('fullpath')));
    if nargin < 1 || isempty(prefix)
        % Installed, home is PREFIX/share/emc2d/matlab.
        prefix = fileparts(fileparts(fileparts(home)));
    end
    if nargin < 2
        folder = home;
    end
    prefix = char(prefix);
    found = [dir(fullfile(prefix, 'lib*', '*emc2d.*')); dir(fullfile(prefix, 'lib', '*', 'libemc2d.*'))];
    if isempty(found)
        error('emc2d:file', 'no emc2d library is installed under %s; see `help emc2d.build`', prefix);
    end
    library = found(1).folder;

    flags = {'-R2018a', ['-I' fullfile(prefix, 'include')], fullfile(home, 'src', 'emc2d_mex.c'), ...
             ['-L' library], '-lemc2d'};
    target = fullfile(char(folder), ['emc2d_mex.' mexext]);
    clear('emc2d_mex');
    if exist('OCTAVE_VERSION', 'builtin')
        [printed, failed] = mkoctfile('--mex', fullfile(home, 'src', 'octave_trap.cpp'), ...
                                      flags{:}, ['-Wl,-rpath,' library], '-o', target);
        if failed
            error('emc2d:internal', 'mkoctfile failed: %s', printed);
        end
    elseif ispc
        mex(flags{:}, '-output', target);
    else
        mex(flags{:}, ['LDFLAGS=$LDFLAGS -Wl,-rpath,"' library '"'], '-output', target);
    end
    rehash;
end
