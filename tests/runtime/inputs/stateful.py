"""Small models with state."""

import numpy as np

from tests.verifier.models import build, normal


def decoder(mask="total", head_noise=0.0, cache="past"):
    """Its mask's size is declared as `mask`, and its cache's as `cache`."""
    return build(
        f"""g (int64[b, n] input_ids, int64[b, {mask}] attention_mask, int64[b, n] position_ids,
               float[b, {cache}, 8] past_key)
               => (float[b, n, 40] logits, float[b, ?, 8] present_key) {{
            words = Gather(table, input_ids) places = Gather(positions, position_ids)
            x = Add(words, places) present_key = Concat<axis = 1>(past_key, x)
            keys = Transpose<perm = [0, 2, 1]>(present_key) scores = MatMul(x, keys)
            flags = Cast<to = 9>(attention_mask) row = Unsqueeze(flags, one)
            kept = Where(row, scores, low) shares = Softmax(kept)
            mixed = MatMul(shares, present_key)
            logits = MatMul(mixed, head) }}""",
        table=normal(40, 8, scale=1),
        positions=normal(300, 8, seed=1, scale=1),
        head=normal(8, 40, seed=2) + normal(8, 40, seed=3, scale=head_noise),
        one=[1],
        low=np.float32(-1e9),
    )


def listener(state="state", next_state="stateN"):
    """Like a voice detector, it gives its dynamic sizes no names."""
    return build(
        f"""g (float[?, ?] input, float[2, ?, 4] {state}, int64 sr)
               => (float[?, ?, 4] output, float[2, ?, 4] {next_state}) {{
            wave = Unsqueeze(input, one) frames = Conv<strides = [8]>(wave, filters)
            steps = Transpose<perm = [2, 0, 1]>(frames) h, c = Split<num_outputs = 2>({state})
            all, output, cell = LSTM<hidden_size = 4>(steps, w, r, , , h, c)
            {next_state} = Concat<axis = 0>(output, cell) }}""",
        one=[1],
        filters=normal(4, 1, 16),
        w=normal(1, 16, 4, seed=1),
        r=normal(1, 16, 4, seed=2),
    )


def accumulator(decay=1.0, most=1e9, into="total", out="sum"):
    """Nothing but --state tells that it has state."""
    return build(
        f"""g (float[4] x, float[4] {into}) => (float[4] y, float[4] {out}) {{
            size = Abs(x) kept = Mul({into}, decay) {out} = Add(kept, size)
            bent = Sqrt({out}) y = Min(bent, most) }}""",
        decay=np.float32(decay),
        most=np.float32(most),
    )
