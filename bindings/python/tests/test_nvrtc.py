"""What the package tells the library of NVRTC's wheels."""

import os
import subprocess
import sys


def test_wheels_anywhere_on_the_path_are_named_unless_the_user_has_named_folders(tmp_path):
    sites = [tmp_path / "site[1]", tmp_path / "other"]
    folders = [sites[0] / "nvidia/cuda_nvrtc/lib", sites[1] / "nvidia/cu13/lib"]
    for folder, name in zip(folders, ["libnvrtc.so.12", "libnvrtc.so.13"], strict=True):
        folder.mkdir(parents=True)
        (folder / name).touch()
    code = (
        "import os, sys; sys.path[:0] = sys.argv[1:]; import emc2d; "
        "print(os.environ['EMC2D_NVRTC_PATH'])"
    )

    def named(**settings):
        others = {name: value for name, value in os.environ.items() if name != "EMC2D_NVRTC_PATH"}
        command = [sys.executable, "-c", code, *sites]
        printed = subprocess.check_output(command, env=others | settings, text=True)
        return printed.strip().split(os.pathsep)

    assert named()[:2] == [str(folder) for folder in folders]
    assert named(EMC2D_NVRTC_PATH="mine") == ["mine"]
