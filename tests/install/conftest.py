import shutil

import pytest
from installing import shell
from support.build_tree import REPO


@pytest.fixture(scope="session")
def clone(tmp_path_factory):
    """A repository that holds the working tree, changes that are not yet committed included."""
    folder = tmp_path_factory.mktemp("clone")
    for name in shell("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=REPO).splitlines():
        if (REPO / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(REPO / name, folder / name)
    shell("git", "init", cwd=folder)
    shell("git", "add", ".", cwd=folder)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    shell("git", *identity, "commit", "--no-verify", "--message=Copy", cwd=folder)
    return folder


@pytest.fixture(scope="session")
def prefix(build, tmp_path_factory):
    """An installed tree, which has been moved since."""
    folder = tmp_path_factory.mktemp("install")
    shell("cmake", "--install", build.root, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")
