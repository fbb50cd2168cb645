"""The ops on sequences, whose lengths Paddle 1 kept beside a tensor as its LoD."""

import numpy as np
import p2o
import paddle
import pytest
from support.cases import case, fixed, floats, ints, save, table, weight
from support.paddle2 import old_op

HIDDEN = 5
IMAGES = fixed(floats(3, 2, 4, 6), 1, 2)
OTHERS = [(floats(1, 2, 4, 9),)]


def columns(images, width):
    rows = old_op("im2sequence", X=images, kernels=[4, 1])
    return old_op("mul", X=rows, Y=weight(floats(8, width) / 2))


def lstm(x, use_peepholes=True, **options):
    weights = dict(Weight=weight(floats(HIDDEN, 4 * HIDDEN)), Bias=weight(floats(1, (4 + 3 * use_peepholes) * HIDDEN)))
    outputs = "Hidden Cell BatchGate BatchCellPreAct"
    return old_op("lstm", outputs, Input=x, **weights, use_peepholes=use_peepholes, **options)[0]


def gru(x, **options):
    outputs = "Hidden BatchGate BatchResetHiddenPrev BatchHidden"
    return old_op("gru", outputs, Input=x, Weight=weight(floats(HIDDEN, 3 * HIDDEN) / 2), **options)[0]


def for_each_image(layer, width):
    return case(lambda images: layer(columns(images, width)), IMAGES, more=OTHERS)


def decoded(scores, blank):
    _, best = old_op("top_k", "Out Indices:int64", X=scores, k=1)
    return old_op("ctc_align", "Output", Input=best, blank=blank, merge_repeated=True)


def recogniser(x):
    """As PaddleOCR 1.1's."""
    both = paddle.concat([lstm(x, False), lstm(x, False, is_reverse=True)], 1)
    scores = paddle.nn.functional.softmax(old_op("mul", X=both, Y=weight(floats(2 * HIDDEN, 4))))
    return decoded(scores, 3), scores


def tags(scores, **options):
    return old_op("crf_decoding", "ViterbiPath:int64", Emission=scores, Transition=weight(floats(6, 4)), **options)


def aligned(tokens, lengths):
    given = dict(Input=tokens, InputLength=lengths, blank=1, padding_value=9)
    return [old_op("ctc_align", "Output OutputLength", **given, merge_repeated=merges) for merges in (False, True)]


test_sequences = table(
    lstm=for_each_image(lambda x: [lstm(x), lstm(x, False, is_reverse=True)], 4 * HIDDEN),
    lstm_activations=for_each_image(
        lambda x: [lstm(x, candidate_activation="relu"), lstm(x, cell_activation="sigmoid")], 4 * HIDDEN
    ),
    lstm_states=case(
        lambda images, state: lstm(columns(images, 4 * HIDDEN), H0=state, C0=state * 2),
        IMAGES,
        fixed(floats(3, HIDDEN), 1),
    ),
    gru=for_each_image(
        lambda x: [
            gru(x, Bias=weight(floats(1, 3 * HIDDEN))),
            gru(x, origin_mode=True, is_reverse=True),
            gru(x, activation="relu"),
        ],
        3 * HIDDEN,
    ),
    recogniser=for_each_image(recogniser, 4 * HIDDEN),
    only_blanks=for_each_image(lambda x: decoded(x, 0), 1),
    crf=for_each_image(tags, 4),
    crf_padded=case(lambda x, n: tags(x, Length=n), fixed(floats(4, 6, 4), 2), np.int64([5, 1, 0, 3])),
    ctc_padded=case(aligned, ints(3, 9, low=0, high=3), np.int64([[9], [0], [6]])),
    reverse=for_each_image(lambda x: old_op("sequence_reverse", "Y", X=x), 2),
    ragged_rows=for_each_image(
        lambda x: tags(old_op("mul", X=decoded(x, 0).astype("float32"), Y=weight(floats(1, 4)))), 3
    ),
)


@pytest.mark.parametrize(("layer", "width"), [(lstm, 4 * HIDDEN), (tags, 4)])
def test_an_input_is_one_sequence(layer, width, tmp_path):
    def with_lod(x):
        x.desc.set_lod_level(1)
        return layer(x)

    steps = floats(7, width)
    model, _ = save(with_lod, [fixed(steps, 1)], tmp_path, dynamic=True)
    report = p2o.convert(model, tmp_path / "out.onnx", verify=True)
    assert report.verification.ok and any("one sequence at a time" in warning for warning in report.warnings)
