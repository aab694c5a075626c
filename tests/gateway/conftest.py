from tests.enforcement.scene import scene

__all__ = ["scene"]
