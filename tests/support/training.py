"""The test's side of programs/trainer.py."""

from support.process import eventually


class Training:
    def __init__(self, launch):
        self._folder = launch.folder / "training"
        self._folder.mkdir()
        launch.env["RENDEZVOUS_DIR"] = self._folder

    def post(self, name, text=""):
        (self._folder / "draft").write_text(text)
        (self._folder / "draft").rename(self._folder / name)

    @property
    def steps(self):
        return int((self._folder / "steps").read_text()) if (self._folder / "steps").exists() else 0

    def advance(self, steps):
        goal = self.steps + steps
        eventually(lambda: self.steps >= goal, f"{steps} more steps")

    def finish(self):
        self.post("last-step", str(self.steps + 20))
