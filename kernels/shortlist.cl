// Exact scores in place of the harmonic engine's, for the states that could matter.

#define EXACT_INPUTS shots, weights, lit_pixels, spots, pixels, backgrounds, images, patterns, states

// logR of the group's shot. It is in float64 for a bright one, unless z.is_rough.
FUNCTION double exact_score(Sizes z, LOCAL double *scratch, u32 state, GLOBAL const ShotHeader *shots,
                            GLOBAL const double *weights, GLOBAL const Lit *lit_pixels,
                            GLOBAL const Spot *spots, GLOBAL const PixelPlace *pixels,
                            GLOBAL const double *backgrounds, GLOBAL const float *images,
                            GLOBAL const double *patterns, GLOBAL const StateView *states) {
    ShotHeader shot = shots[GROUP_ID];
    GLOBAL const Lit *lit = lit_pixels + shot.first_lit;
    GLOBAL const double *own = WEIGHTS_OF(weights, GROUP_ID);
    int is_bright = shot.photons > BRIGHT && !z.is_rough;
    View view = view_of(z, states, state, own[0]);
    double sum = 0.0;
    for (u32 at = ITEM; at < shot.n_lit; at += GROUP) {
        u32 pixel = lit[at].pixel;
        Spot spot = spots[pixel];
        if (spot.orients == 0.0f) continue;
        double background = background_at(z, backgrounds, own, pixel);
        if (is_bright) {
            sum += lit[at].count * exact_log(z, patterns, pixels[pixel], states[state], state, own[0], background);
        } else {
            sum += lit[at].count * log(expected_at(view, spot, tap_of(z, images, view, spot), background));
        }
    }
    return whole_score(z, scratch, sum, shot.expected, own[0], states[state].total);
}

// Scores the leading states exactly, and rules out the rest. Where the scores' error proves larger than
// the shot's slack, the net is widened to match. A shot with more than z.most_leaders is left as it
// was, and marked. A group for each shot.
KERNEL shortlist(Sizes z, IN(ShotHeader, shots), IN(RingShot, ring_shots), IN(double, weights),
                 IN(Lit, lit_pixels), IN(Spot, spots), IN(PixelPlace, pixels), IN(double, backgrounds),
                 IN(float, images), IN(double, patterns), IN(StateView, states), IN(float, log_prior),
                 OUT(Listed, lists), OUT(float, posteriors), OUT(double, offsets), OUT(u32, left_over)) {
    SHARED double scratch[SCRATCH];
    SHARED u32 counts[GROUP];
    GLOBAL float *scores = posteriors + (u64)GROUP_ID * z.pitch;
    GLOBAL Listed *list = lists + (u64)GROUP_ID * z.list_pitch;
    float best = best_score(scratch, scores, log_prior, z.n_states);
    float margin = LEADER_MARGIN / shots[GROUP_ID].beta + ring_shots[GROUP_ID].slack;
    float least = best - margin, known = -NEVER;
    double low = 1e300, high = -1e300, top = -1e300;
    u32 n_known = 0, n_new, is_long;
    do {
        u32 count = 0, place;
        for (u32 state = ITEM; state < z.n_states; state += GROUP) {
            float value = scores[state] + log_prior[state];
            count += value >= least && value < known;
        }
        n_new = group_count(scratch, counts, count, z.most_leaders, &place);
        is_long = n_known + n_new > z.most_leaders;
        if (is_long) n_new = 0;
        for (u32 state = ITEM; state < z.n_states && count > 0 && !is_long; state += GROUP) {
            float value = scores[state] + log_prior[state];
            if (value >= least && value < known) list[n_known + place++].state = state;
        }
        SYNC();
        for (u32 at = n_known; at < n_known + n_new; at++) {
            u32 state = list[at].state;
            double exact = exact_score(z, scratch, state, EXACT_INPUTS);
            if (ITEM == 0) list[at].value = exact;
            low = fmin(low, exact - scores[state]);
            high = fmax(high, exact - scores[state]);
            top = fmax(top, exact);
        }
        n_known += n_new;
        known = least;
        least = fmin(least, best - (margin + (float)(high - low)));
    } while (n_new > 0);
    SYNC();

    if (is_long) n_known = 0;
    for (u32 state = ITEM; state < z.n_states && n_known > 0; state += GROUP) scores[state] = NEVER;
    SYNC();
    for (u32 at = ITEM; at < n_known; at += GROUP) scores[list[at].state] = list[at].value - top;
    if (ITEM == 0) left_over[GROUP_ID] = n_known == 0;
    if (ITEM == 0 && n_known > 0) offsets[GROUP_ID] = top;
}

// For a shot that was left over, each class that could matter is scored exactly at its best rotation,
// and its other scores follow that. A group for each shot.
KERNEL anchor(Sizes z, IN(ShotHeader, shots), IN(RingShot, ring_shots), IN(double, weights),
              IN(Lit, lit_pixels), IN(Spot, spots), IN(PixelPlace, pixels), IN(double, backgrounds),
              IN(float, images), IN(double, patterns), IN(StateView, states), IN(float, log_prior),
              IN(double, offsets), IN(u32, left_over), OUT(Listed, lists), OUT(float, posteriors)) {
    SHARED double scratch[SCRATCH];
    SHARED u32 counts[GROUP];
    GLOBAL float *scores = posteriors + (u64)GROUP_ID * z.pitch;
    GLOBAL Listed *list = lists + (u64)GROUP_ID * z.list_pitch;
    float least = best_score(scratch, scores, log_prior, z.n_states) - LEADER_MARGIN - ring_shots[GROUP_ID].slack;
    u32 n_classes = left_over[GROUP_ID] ? z.n_classes : 0, count = 0, place;
    // The first entries give each class's best state and its shift. The classes that matter follow.
    for (u32 t = ITEM; t < n_classes; t += GROUP) {
        u32 best = t;
        for (u32 state = t; state < z.n_states; state += z.n_classes)
            if (scores[state] + log_prior[state] > scores[best] + log_prior[best]) best = state;
        list[t].state = best;
        list[t].value = NEVER;
        count += scores[best] + log_prior[best] >= least;
    }
    u32 n_anchors = group_count(scratch, counts, count, n_classes, &place);
    for (u32 t = ITEM; t < n_classes; t += GROUP) {
        u32 best = list[t].state;
        if (scores[best] + log_prior[best] >= least) list[n_classes + place++].state = best;
    }
    SYNC();
    for (u32 at = 0; at < n_anchors; at++) {
        u32 state = list[n_classes + at].state;
        double exact = exact_score(z, scratch, state, EXACT_INPUTS);
        if (ITEM == 0) list[state % n_classes].value = (float)(exact - offsets[GROUP_ID]) - scores[state];
    }
    SYNC();
    for (u32 state = ITEM; state < z.n_states && n_classes > 0; state += GROUP)
        scores[state] += (float)list[state % n_classes].value;
}
