"""Recurrent layers, masks and decoding."""

import numpy as np
import p2o
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn
from support.cases import Fixed, case, check, fixed, floats, ints, save, table

LENGTHS = np.array([5, 2, 0, 4])


def recurrent(kind, *, states=False, lengths=False, **settings):
    def apply(x, *given):
        layer = kind(3, 6, **settings)
        layer.eval()
        first = given[: 2 if kind is nn.LSTM else 1]
        first = (first if kind is nn.LSTM else first[0]) if states else None
        return layer(x, first, given[-1] if lengths else None)

    def inputs(batch, steps):
        x = floats(steps, batch, 3) if settings.get("time_major") else floats(batch, steps, 3)
        stacked = settings.get("num_layers", 1) * (1 + ("direction" in settings))
        first = [fixed(floats(stacked, batch, 6, seed=seed), 0, 2) for seed in range(1 + (kind is nn.LSTM))]
        return (fixed(x, 2), *first * states, *[np.minimum(LENGTHS[:batch], steps)] * lengths)

    return case(apply, *inputs(4, 5), more=[inputs(1, 1), inputs(2, 7)], op="rnn")


DEEP = dict(num_layers=2, direction="bidirect")


def with_gaps(one):
    """A missing value in two of the sequences, and a lost state in a third."""
    x, *others = one.inputs
    x.array[0, 2, 0] = x.array[1, 4, 1] = np.nan
    for state in (given for given in others if isinstance(given, Fixed)):
        state.array[:, 3] = np.nan
    return one


test_rnn = table(
    lstm_with_gaps=with_gaps(recurrent(nn.LSTM, states=True, **DEEP)),
    gru_with_gaps=with_gaps(recurrent(nn.GRU, lengths=True, direction="bidirect")),
    relu_with_gaps=with_gaps(recurrent(nn.SimpleRNN, activation="relu")),
    tanh_with_gaps=with_gaps(recurrent(nn.SimpleRNN)),
    lstm=recurrent(nn.LSTM),
    lstm_deep=recurrent(nn.LSTM, states=True, dropout=0.5, **DEEP),
    lstm_lengths=recurrent(nn.LSTM, states=True, lengths=True, **DEEP),
    gru=recurrent(nn.GRU, time_major=True, num_layers=3),
    gru_lengths=recurrent(nn.GRU, states=True, lengths=True, **DEEP),
    gru_lengths_from_zeros=recurrent(nn.GRU, lengths=True),
    tanh=recurrent(nn.SimpleRNN, states=True, lengths=True, **DEEP),
    tanh_lengths_from_zeros=recurrent(nn.SimpleRNN, lengths=True, **DEEP),
    relu=recurrent(nn.SimpleRNN, activation="relu", **DEEP),
)


def test_large_gates_are_reordered_when_converting(tmp_path):
    proto = check(case(lambda x: nn.LSTM(600, 128, time_major=True)(F.relu(x))[0], floats(2, 1, 600)), tmp_path)
    assert [node.op_type for node in proto.graph.node] == ["ThresholdedRelu", "LSTM", "Squeeze"]


def test_dropout_in_training_mode_is_refused(tmp_path):
    model, _ = save(lambda x: nn.GRU(3, 2, num_layers=2, dropout=0.5)(x), [floats(1, 2, 3)], tmp_path)
    # Saving for inference always sets the flag.
    model.write_text(model.read_text().replace('true},"N":"is_test"', 'false},"N":"is_test"'))
    with pytest.raises(p2o.ConversionError, match="training mode"):
        p2o.to_onnx(model)


test_sequence_mask = table(
    longest=case(F.sequence_mask, ints(2, 3, low=0), more=[(ints(1, 4, low=0, high=1),)]),
    given=case(lambda x: F.sequence_mask(x, 4, "bool"), ints(5, dtype="int32")),
    computed=case(lambda x, width: F.sequence_mask(x, width, "float32"), ints(5), fixed(np.int32([7]))),
    fractions=case(lambda x: F.sequence_mask(x, 4), floats(5, high=4)),
)


def viterbi(has_end_tags, scale=lambda scores: scores):
    def inputs(*lengths):
        return scale(floats(len(lengths), 6, 5)), scale(floats(5, 5)), np.array(lengths)

    def decode(*given):
        return paddle.text.viterbi_decode(*given, has_end_tags)

    return case(decode, *inputs(3, 6, 1, 5), more=[inputs(1), inputs(2, 0, 4)])


test_decoding = table(
    viterbi=viterbi(False),
    viterbi_with_end_tags=viterbi(True),
    viterbi_tied=viterbi(True, np.round),
)
