"""Cases that differentiate a function inside the saved program."""

import paddle

from .cases import case


def gradients(result, inputs):
    """The sine gives each element of the result another weight."""
    found = paddle.static.gradients([paddle.sin(result)], inputs)
    return [gradient for gradient in found if gradient is not None]


def derivatives(*functions, of, order=1, **options):
    """A case that gives each function's derivatives up to this order, by all its float inputs."""

    def build(*inputs):
        varied = [given for given in inputs if paddle.is_floating_point(given)]
        for given in varied:
            given.stop_gradient = False
        outputs = []
        for function in functions:
            result = function(*inputs)
            for _ in range(order):
                found = gradients(result, varied)
                outputs += found
                result = paddle.add_n([paddle.sin(gradient / 4 + shift).mean() for shift, gradient in enumerate(found)])
        return outputs

    return case(build, *of, **options)


def named(names, module=paddle):
    return [getattr(module, name) for name in names.split()]
