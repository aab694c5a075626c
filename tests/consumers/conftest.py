from tests.enforcement.scene import installed, scene

__all__ = ["installed", "scene"]
