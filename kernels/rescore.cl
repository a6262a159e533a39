// Scores a bright shot's leading states in float64; the rest keep their scores. The direct engine's error is
// only rounding, so unlike `shortlist` this never widens its net. A group for each shot.
KERNEL rescore(Sizes z, IN(ShotHeader, shots), IN(double, weights), IN(Lit, lit_pixels), IN(PixelPlace, pixels),
               IN(double, backgrounds), IN(double, patterns), IN(StateView, states), IN(float, log_prior),
               OUT(float, posteriors), OUT(double, offsets)) {
    SHARED double scratch[SCRATCH], exact[MOST_LEADERS];
    SHARED u32 leaders[MOST_LEADERS], n_found[1];
    ShotHeader shot = shots[GROUP_ID];
    GLOBAL const Lit *lit = lit_pixels + shot.first_lit;
    GLOBAL const double *own = WEIGHTS_OF(weights, GROUP_ID);
    GLOBAL float *scores = posteriors + (u64)GROUP_ID * z.pitch;
    double old_offset = offsets[GROUP_ID];
    u32 n_states = shot.photons > BRIGHT ? z.n_states : 0;

    if (ITEM == 0) n_found[0] = 0;
    float least = best_score(scratch, scores, log_prior, n_states) - LEADER_MARGIN / shot.beta - ROUNDING * shot.photons;
    for (u32 state = ITEM; state < n_states; state += GROUP) {
        if (scores[state] + log_prior[state] < least) continue;
        u32 place = add_to(n_found, 1u);
        if (place < MOST_LEADERS) leaders[place] = state;
    }
    SYNC();

    u32 n_leaders = n_found[0] <= MOST_LEADERS ? n_found[0] : 0;
    for (u32 leader = 0; leader < n_leaders; leader++) {
        u32 index = leaders[leader];
        StateView state = states[index];
        double sum = 0.0;
        for (u32 at = ITEM; at < shot.n_lit; at += GROUP) {
            PixelPlace pixel = pixels[lit[at].pixel];
            double background = background_at(z, backgrounds, own, lit[at].pixel);
            sum += pixel.orients * lit[at].count * exact_log(z, patterns, pixel, state, index, own[0], background);
        }
        sum = whole_score(z, scratch, sum, shot.expected, own[0], state.total);
        if (ITEM == 0) exact[leader] = sum;
    }
    SYNC();

    double offset = -1e300;
    for (u32 leader = ITEM; leader < n_leaders; leader += GROUP) offset = GREATER(offset, exact[leader]);
    offset = group_max(scratch, offset);
    for (u32 state = ITEM; state < n_states && n_leaders > 0; state += GROUP)
        scores[state] += old_offset - offset;
    SYNC();
    for (u32 leader = ITEM; leader < n_leaders; leader += GROUP)
        scores[leaders[leader]] = exact[leader] - offset;
    if (ITEM == 0 && n_leaders > 0) offsets[GROUP_ID] = offset;
}
