// One shot in one state at a time: each lit pixel samples the pattern where it falls.

// A state, as it turns and scales its pattern for a shot.
typedef struct {
    float cos, sin, signal;
    u64 image;
} View;

// The four voxels round a pixel: the lowest, and what each gives of the pixel's sample.
typedef struct {
    u64 corner;
    Quad parts;
} Tap;

FUNCTION View view_of(Sizes z, GLOBAL const StateView *states, u32 state, float signal) {
    View view = {(float)states[state].cos, (float)states[state].sin, signal * (float)states[state].scale,
                 (u64)(state % z.n_classes) * z.image_size * z.image_size};
    return view;
}

FUNCTION Tap tap_of(Sizes z, GLOBAL const float *images, View view, Spot spot) {
    int size = z.image_size, centre = size / 2;
    float u = spot.x * view.cos - spot.y * view.sin, v = spot.x * view.sin + spot.y * view.cos;
    // Splitting before the centre is added keeps the fractions precise near the beam.
    int m = min(max((int)floor(u), -centre), size - 2 - centre);
    int n = min(max((int)floor(v), -centre), size - 2 - centre);
    u = fmin(fmax(u - m, 0.0f), 1.0f);
    v = fmin(fmax(v - n, 0.0f), 1.0f);
    Tap tap;
    tap.corner = view.image + (m + centre) * size + n + centre;
    tap.parts.x = (1.0f - u) * (1.0f - v) * images[tap.corner];
    tap.parts.y = (1.0f - u) * v * images[tap.corner + 1];
    tap.parts.z = u * (1.0f - v) * images[tap.corner + size];
    tap.parts.w = u * v * images[tap.corner + size + 1];
    return tap;
}

// T
FUNCTION float expected_at(View view, Spot spot, Tap tap, float background) {
    return view.signal * spot.correction * quad_sum(tap.parts) + (background + (float)FLOOR);
}

// log T in float64, for a bright shot, whose leading states float32 would blur.
FUNCTION double exact_log(Sizes z, GLOBAL const double *patterns, PixelPlace pixel, StateView view, u32 state,
                          double signal, double background) {
    return log(fmax(signal * pixel.correction * sample(z, patterns, pixel, view, state) + background, FLOOR));
}

// logR, from each item's part of the sum of K log T.
FUNCTION double whole_score(Sizes z, LOCAL double *scratch, double sum, double expected, double signal, double total) {
    return group_sum(scratch, sum) - expected - signal * (total - z.mean_total);
}

// Among the first states, each with its prior.
FUNCTION float best_score(LOCAL double *scratch, GLOBAL const float *scores, GLOBAL const float *log_prior,
                          u32 n_states) {
    float best = NEVER;
    for (u32 state = ITEM; state < n_states; state += GROUP)
        best = GREATER(best, scores[state] + log_prior[state]);
    return group_max(scratch, best);
}

// The sum of the items' counts. Unless it is over `most`, an item that has any learns the sum before it.
FUNCTION u32 group_count(LOCAL double *scratch, LOCAL u32 *counts, u32 count, u32 most, u32 *before) {
    counts[ITEM] = count;
    u32 total = group_sum(scratch, count);
    *before = 0;
    for (u32 item = 0; item < ITEM && count > 0 && total <= most; item++) *before += counts[item];
    SYNC();
    return total;
}
