from loopctl.check.files.paths import CommandPaths as Places

__all__ = ["Places"]
