"""The greedy decoders of PaddleX's table and formula models, as loops that Paddle can save."""

from typing import Any

import paddle
import paddle.nn.functional as F

Cache = dict[str, Any]


def decode_table(model: Any, image: Any) -> Any:
    """The probabilities of each step's tag, until every table has had the last tag, which ends it."""
    head = model.head
    tag_count = head.config.out_channels
    features = model.backbone(image)
    batch = paddle.shape(features)[0]

    def goes_on(state: Any, tags: Any, is_open: Any, scores: Any) -> Any:
        return paddle.logical_and(is_open.any(), paddle.shape(scores)[1] <= head.config.max_text_length)

    def step(state: Any, tags: Any, is_open: Any, scores: Any) -> list[Any]:
        state, _ = head.structure_attention_cell(state, features, F.one_hot(tags, tag_count))
        latest = head.structure_generator(state)
        tags = latest.argmax(1)
        is_open = paddle.logical_and(is_open, tags != tag_count - 1)
        return [state, tags, is_open, paddle.concat([scores, latest.unsqueeze(1)], 1)]

    no_state = paddle.zeros([batch, head.config.hidden_size])
    no_tags = paddle.zeros([batch], "int64")
    first = step(no_state, no_tags, paddle.ones([batch], "bool"), paddle.zeros([batch, 0, tag_count]))
    return F.softmax(paddle.static.nn.while_loop(goes_on, step, first)[-1])


def decode_formula(model: Any, image: Any) -> Any:
    """Each formula's tokens. One that ends before the others is padded."""
    config = model.config.text_config
    features = model._encode(image)
    first_caches: list[Cache] = [{} for _ in range(config.decoder_layers)]

    def next_tokens(tokens: Any, caches: list[Cache], position: Any) -> Any:
        return model._decode_step(tokens, features, caches, position)[:, -1].argmax(-1, keepdim=True)

    def carried(tokens: Any, is_open: Any, caches: list[Cache]) -> list[Any]:
        return [tokens, is_open, [cache["self_k"] for cache in caches], [cache["self_v"] for cache in caches]]

    def goes_on(tokens: Any, is_open: Any, keys: list[Any], values: list[Any]) -> Any:
        return paddle.logical_and(is_open.any(), paddle.shape(tokens)[1] < config.max_position_embeddings - 1)

    def step(tokens: Any, is_open: Any, keys: list[Any], values: list[Any]) -> list[Any]:
        caches = [{**cache, "self_k": keys[at], "self_v": values[at]} for at, cache in enumerate(first_caches)]
        chosen = next_tokens(tokens[:, -1].unsqueeze(1), caches, paddle.shape(tokens)[1])
        chosen = paddle.where(is_open, chosen, paddle.full_like(chosen, config.pad_token_id))
        is_open = paddle.logical_and(is_open, chosen != config.eos_token_id)
        return carried(paddle.concat([tokens, chosen], 1), is_open, caches)

    start = paddle.full([paddle.shape(features)[0], 1], config.decoder_start_token_id, "int64")
    first = next_tokens(start, first_caches, 0)
    return paddle.static.nn.while_loop(goes_on, step, carried(first, first != config.eos_token_id, first_caches))[0]


DECODERS = {"table_structure_recognition": decode_table, "formula_recognition": decode_formula}
