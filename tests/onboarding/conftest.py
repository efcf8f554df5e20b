from tests.records.conftest import registry

__all__ = ["registry"]
