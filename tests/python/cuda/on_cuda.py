"""A plugin for pytest: graphs and kernels that would run on `cpu` run on `cuda`.

So the CPU's suites test the card too, with their arrays copied there and back.
"""

import plait
from plait._kernel import decorator


def on_the_card(make):
    def made(*arguments, device=None, **options):
        return make(*arguments, device="cuda" if device in (None, "cpu") else device, **options)

    return made


def pytest_configure():
    plait.Graph.compile = on_the_card(plait.Graph.compile)
    decorator.CompiledKernel = on_the_card(decorator.CompiledKernel)
