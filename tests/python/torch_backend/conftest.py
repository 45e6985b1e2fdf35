import pytest

pytest.importorskip("torch", reason="these tests need torch")
