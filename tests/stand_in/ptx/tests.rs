//! The faults that it must report, and the instructions whose edge cases a run seldom shows.

use super::{Heap, parse};

/// Runs 64 threads, with their index in %r1 and the address of a word of their own in %rd1.
fn run(body: &str) -> Result<Vec<u64>, String> {
    let module = format!(
        ".target sm_90
        .entry test(.param .u64 words) .maxntid 64, 1, 1 {{
            .reg .b32 %r<9>; .reg .b64 %rd<9>; .reg .pred %p<9>;
            .shared .align 8 .b8 scratch[256];
            ld.param.u64 %rd0, [words];
            mov.u32 %r1, %tid.x;
            mad.wide.u32 %rd1, %r1, 8, %rd0;
            {body}
            ret;\n}}"
    );
    let mut heap = Heap::default();
    let words = heap.add(vec![0; 512]);
    parse(&module)?["test"].run(1, &words.to_le_bytes(), &mut heap)?;
    let bytes = heap.bytes(words, 512).unwrap();
    Ok(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect())
}

#[test]
fn what_is_unknown_or_wrong_is_an_error() {
    for (body, expected) in [
        ("tanh.approx.f32 %r2, %r1;", "unknown instruction tanh.approx.f32"),
        ("add.sat.s32 %r2, %r1, 1;", "unknown instruction add.sat.s32"),
        ("mov.u32 %r2, %laneid;", "unknown instruction mov.u32"),
        (".local .b8 stack[8];", "unknown declaration .local"),
        (".shared .b8 more[49152];", "49408 bytes of shared memory"),
        ("st.global.u64 [%rd1+8], 0;", "out of bounds"),
        ("st.global.u64 [%rd1+-8], 0;", "out of bounds"),
        ("ld.shared.u32 %r2, [scratch+256];", "out of bounds"),
        ("ld.shared.v2.u32 {%r2, %r3}, [scratch+4];", "misaligned"),
        ("setp.eq.u32 %p1, %r1, 40; @%p1 ret; bar.sync 0;", "only some threads"),
        ("setp.lt.u32 %p1, %r1, 32; @%p1 bar.sync 0; @!%p1 bar.sync 0;", "only some threads"),
    ] {
        let found = run(body).unwrap_err();
        assert!(found.contains(expected), "{body} gave {found}");
    }
}

#[test]
fn threads_that_part_meet_again_at_a_barrier() {
    // Each thread adds 2^32 to a shared word as often as its index says.
    let words = run("st.shared.u64 [scratch], 0; bar.sync 0;
        again: setp.eq.u32 %p1, %r1, 0; @%p1 bra done;
        atom.shared.add.u64 %rd2, [scratch], 0x100000000; add.s32 %r1, %r1, -1; bra.uni again;
        done: bar.sync 0; ld.shared.u64 %rd2, [scratch]; st.global.u64 [%rd1], %rd2;");
    assert_eq!(words.unwrap(), [(63 * 32) << 32; 64]);
}

#[test]
fn instructions_keep_to_their_edge_cases() {
    let bits = |value: f32| value.to_bits() as i32;
    for (instruction, expected) in [
        ("shr.s32 %r2, -8, 40", -1),
        ("shr.u32 %r2, -8, 28", 15),
        ("shl.b32 %r2, 1, 32", 0),
        ("mul.hi.s32 %r2, -2, 3", -1),
        ("mul.hi.u32 %r2, -2, 3", 2),
        ("min.u32 %r2, -1, 5", 5),
        ("div.s32 %r2, -7, 2", -3),
        ("bfe.s32 %r2, 0xe0, 4, 4", -2),
        ("bfi.b32 %r2, 0xf5, 0xfff, 4, 4", 0xf5f),
        ("bfind.shiftamt.u32 %r2, 5", 29),
        ("shf.l.wrap.b32 %r2, 0x80000000, 1, 33", 3),
        ("prmt.b32 %r2, 0x80, 0x1200, 0x1805", 0xff8012),
        ("mov.b64 {_, %r2}, 0x700000001", 7),
        ("cvt.rni.s32.f32 %r2, 0f40200000", 2),
        ("cvt.rzi.u32.f32 %r2, 0fC0200000", 0),
        ("cvt.rzi.s32.f32 %r2, 0f7F800000", i32::MAX),
        ("cvt.sat.f32.f32 %r2, 0f7FC00000", 0),
        ("mul.ftz.f32 %r2, 0f00800000, 0f3F000000", 0),
        ("add.rm.f32 %r2, 0f3F800000, 0fB0000000", bits(1f32.next_down())),
        ("copysign.f32 %r2, 0fBF800000, 0f40000000", bits(-2.0)),
        ("setp.geu.f32 %p1, 0f7FC00000, 0f00000000; selp.b32 %r2, 1, 0, %p1", 1),
        ("setp.ne.f32 %p1, 0f7FC00000, 0f00000000; selp.b32 %r2, 1, 0, %p1", 0),
    ] {
        let words = run(&format!("{instruction}; st.global.u32 [%rd1], %r2;")).unwrap();
        assert_eq!(words[0] as i32, expected, "{instruction}");
    }
}
