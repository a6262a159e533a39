//! Scores a batch, and holds the posteriors that are broad enough to go back through the tables.

use super::accumulate::accumulate;
use super::ahead::Ahead;
use super::bundles::{Bundles, N_BUNDLES};
use super::held::{FrameBits, Held, each_bit};
use super::kernels::{score_mixed, score_plain};
use super::photons::Photons;
use super::spares::Spares;
use super::table::{DirectTables, Patch, Row, Values, expand};
use crate::backend::cpu::cost;
use crate::backend::cpu::scores::list;
use crate::backend::cpu::simd::{Isa, Lanes, floats, resize, vectorised};
use crate::backend::cpu::tables::{TILE, Tables};
use crate::backend::cpu::weigher::{Leaders, Weighed, Weigher};
use crate::backend::monitor::Stage;
use crate::backend::rules::{BRIGHT, MOST_LEADERS, ROUNDING};
use crate::backend::{Batch, Member, Sums};
use crate::data::{Stack, memory};
use crate::error::Result;
use crate::parallel;

/// Frames in a part, which has a bit for each.
const PART: usize = u64::BITS as usize;
/// With fewer tiles than threads, several tasks make the same table, each for so many parts or more.
const PARTS_A_TABLE: usize = 16;
/// A frame that is in more of a tile's bundles is added faster as a whole row.
const MOST_BUNDLES: u32 = 2;

/// Some frames of the batch. One task packs them, and one weighs them.
#[derive(Default)]
struct Part {
    photons: Photons,
    /// `[tile][frame]`: scores, and then the probabilities that are held, by bundle.
    rows: Vec<Row>,
    /// For each tile.
    held: Vec<FrameBits>,
    /// What the tiles save on those frames, over the sampler.
    saving: f64,
}

#[derive(Default)]
pub struct Direct {
    /// Their buffers are kept from batch to batch.
    parts: Vec<Part>,
    /// For each tile.
    bundles: Vec<Bundles>,
    /// For a block of a table, and for a tile's gain.
    spares: [Spares; 2],
}

impl Direct {
    /// How many of the first shots make a batch.
    pub fn fitting(tables: &Tables, shots: &Batch, room: usize) -> usize {
        let row = tables.n_lines() * size_of::<Lanes>();
        shots.fitting(room, |shot| row + Photons::bytes(tables, shots, shot))
    }

    /// Forgets the posteriors held.
    pub fn clear(&mut self) {
        for part in &mut self.parts {
            part.held.clear();
            part.saving = 0.0;
        }
    }

    /// Scores the shots at these places in the batch.
    pub fn score(
        &mut self,
        tables: &Tables,
        classes: &DirectTables,
        batch: Batch,
        shots: &[u32],
    ) -> Result<()> {
        let (monitor, simd, n_tiles) = (tables.model.monitor, tables.simd, tables.n_tiles());
        self.bundles = parallel::tabulate(n_tiles, |tile| Bundles::new(tables, tile))?;
        self.parts.resize_with(shots.len().div_ceil(PART), Part::default);
        // Not in the tasks, or each thread's allocator would keep the rows that it had once.
        for (part, shots) in self.parts.iter_mut().zip(shots.chunks(PART)) {
            resize(&mut part.rows, n_tiles * shots.len())?;
        }
        parallel::each(self.parts.iter_mut().zip(shots.chunks(PART)), |(part, shots)| {
            let mut clock = monitor.task()?;
            part.photons.pack(tables, classes, batch, shots).map(|()| clock.lap(Stage::Transform))
        })?;

        let n_runs = (rayon::current_num_threads() / n_tiles).min(self.parts.len() / PARTS_A_TABLE);
        let run = self.parts.len().div_ceil(n_runs.max(1));
        let mut tasks = Vec::new();
        for parts in self.parts.chunks_mut(run) {
            let first = tasks.len();
            (0..n_tiles).try_for_each(|tile| memory::push(&mut tasks, (tile, Vec::new())))?;
            for Part { photons, rows, .. } in parts {
                let tiles = rows.chunks_mut(photons.shots.len());
                for (task, rows) in tasks[first..].iter_mut().zip(tiles) {
                    memory::push(&mut task.1, (&*photons, rows))?;
                }
            }
        }
        parallel::each(tasks, |(tile, mut parts)| {
            let (mut clock, patch) = (monitor.task()?, Patch::new(tables, classes, tile));
            let mut spare = self.spares[0].zeros(classes.block_lines())?;
            let table = spare.lines.as_chunks_mut().0;
            let values = if tables.is_mixed { Values::Plain } else { Values::Logarithm };
            for index in 0..classes.n_blocks {
                if index > 0 && parts.iter().all(|(photons, _)| photons.block(index).is_empty()) {
                    continue;
                }
                let range = vectorised!(simd, expand(&patch, index, values, table));
                clock.lap(Stage::Expand);
                let mut rest = &mut parts[..];
                while let Some((photons, scores)) = rest.split_off_first_mut() {
                    let block = photons.block(index);
                    // Not beforehand, or all the scores would cross the memory bus once more.
                    if index == 0 {
                        scores.fill([Lanes::ZERO; _]);
                    }
                    if tables.is_mixed {
                        vectorised!(simd, score_mixed(&block, table, range, scores));
                    } else {
                        let (next, rows) =
                            rest.first().map_or((*photons, &[][..]), |next| (next.0, next.1));
                        vectorised!(
                            simd,
                            score_plain(&block, table, scores, (&next.block(index), rows))
                        );
                    }
                }
                clock.lap(Stage::Score);
            }
            Ok(())
        })
    }

    /// Weighs the shots that have been scored.
    pub fn posteriors(&mut self, tables: &Tables, batch: Batch) -> Result<Vec<Weighed>> {
        let bundles = &self.bundles[..];
        parallel::map(&mut self.parts, |part| {
            let (mut clock, mut weigher) =
                (tables.model.monitor.task()?, Weigher::new(tables, batch)?);
            let (n_frames, mut in_use) = (part.photons.shots.len(), memory::zeros(bundles.len())?);
            part.held = memory::zeros(tables.n_tiles())?;
            for frame in 0..n_frames {
                let shot = part.photons.shots[frame] as usize;
                if let Some(leaders) = part.load(frame, &mut weigher)? {
                    weigher.scores.replace(&leaders);
                }
                weigher.weigh(shot)?;
                let rows: &[Row] = weigher.scores.probabilities.as_chunks().0;
                let work =
                    vectorised!(tables.simd, find_bundles(tables, bundles, rows, &mut in_use));
                let saved = cost::SAMPLED * (weigher.scores.support + 1) as f64 - work;
                if saved <= 0.0 {
                    weigher.list(shot)?;
                    continue;
                }
                part.saving += saved * batch.lit(&batch.shots[shot]).len() as f64;
                for (tile, &in_use) in in_use.iter().enumerate() {
                    for bundle in each_bit(in_use) {
                        part.rows[tile * n_frames + frame][bundle] = match tables.is_mixed {
                            true => rows[tile][bundle],
                            false => bundles[tile].pick(&rows[tile], bundle),
                        };
                        part.held[tile][bundle] |= 1 << frame;
                    }
                }
            }
            clock.lap(Stage::Normalise);
            Ok(weigher.done)
        })
    }

    /// Needs the whole batch to have been scored.
    pub fn log_likelihoods(&self, tables: &Tables, batch: Batch) -> Result<Stack> {
        let n_states = tables.model.space.n_states();
        let mut out = Stack::zeros(batch.shots.len(), n_states)?;
        let parts = self.parts.iter().zip(out.values_mut().chunks_mut(PART * n_states));
        parallel::each(parts, |(part, rows)| {
            let mut weigher = Weigher::new(tables, batch)?;
            for (frame, row) in rows.chunks_mut(n_states).enumerate() {
                let leaders = part.load(frame, &mut weigher)?.unwrap_or_default();
                for (slot, &score) in row.iter_mut().zip(floats(&weigher.scores.values)) {
                    *slot = weigher.scores.offset + f64::from(score);
                }
                leaders.into_iter().for_each(|(state, exact)| row[state as usize] = exact);
            }
            Ok(())
        })?;
        Ok(out)
    }

    /// Whether the posteriors held are worth expanding and compressing every table for.
    pub fn pays(&self, tables: &Tables) -> bool {
        let table = cost::tile_table(tables.model.geometry, tables.model.space.n_classes);
        self.parts.iter().map(|part| part.saving).sum::<f64>()
            > 2.0 * tables.n_tiles() as f64 * table
    }

    /// Adds the posteriors held to `members`, shot by shot.
    pub fn list(&self, tables: &Tables, members: &mut Vec<Member>) -> Result<()> {
        for part in &self.parts {
            let first = members.len();
            for (tile, bundles) in self.bundles.iter().enumerate().take(part.held.len()) {
                let held = part.held(tile);
                for frame in held.frames() {
                    let (row, shot) =
                        (held.probabilities(bundles, frame), part.photons.shots[frame]);
                    memory::reserve(members, TILE)?;
                    vectorised!(tables.simd, list(&row, shot, tile * TILE, members));
                }
            }
            members[first..].sort_unstable_by_key(|member| (member.shot, member.state));
        }
        Ok(())
    }

    /// Adds the posteriors held to `sums` and to `photons[shot][l]`.
    pub fn accumulate(
        &self,
        tables: &Tables,
        classes: &DirectTables,
        batch: Batch,
        sums: &mut Sums,
        photons: &mut Stack,
    ) -> Result<()> {
        let held = |tile: usize| {
            let parts = self.parts.iter().filter(|part| part.held[tile] != [0; _]);
            (&self.bundles[tile], parts.map(|part| part.held(tile)).collect())
        };
        accumulate(tables, classes, &self.spares, batch, held, sums, photons)
    }
}

impl Part {
    fn held(&self, tile: usize) -> Held<'_> {
        let rows = &self.rows[tile * self.photons.shots.len()..];
        Held { photons: &self.photons, bits: self.held[tile], rows }
    }

    /// Gives the weigher a frame's scores. For a bright one, also returns its leaders' exact `logR`.
    fn load(&self, frame: usize, weigher: &mut Weigher) -> Result<Option<Leaders>> {
        let (index, scores) = (self.photons.shots[frame] as usize, &mut weigher.scores);
        let own = self.rows[frame..].iter().step_by(self.photons.shots.len());
        scores.values.as_chunks_mut().0.iter_mut().zip(own).for_each(|(row, own)| *row = *own);
        // The tiles' rows are more streams than the CPU follows by itself.
        for row in self.rows.iter().skip(frame + 2).step_by(self.photons.shots.len()) {
            Ahead::new(row, 1).step();
        }
        scores.offset = self.photons.offsets[frame];
        let shot = &weigher.batch.shots[index];
        scores.subtract_expected(weigher.tables, weigher.batch, shot);
        if shot.photons <= BRIGHT {
            return Ok(None);
        }
        weigher.leaders(index, (ROUNDING * shot.photons) as f32, MOST_LEADERS)
    }
}

/// Gives each tile a bit for each bundle that a posterior needs, and prices a lit pixel in those.
#[inline(always)]
fn find_bundles<S: Isa>(
    isa: S,
    tables: &Tables,
    bundles: &[Bundles],
    rows: &[Row],
    in_use: &mut [u64],
) -> f64 {
    let mut work = 0.0;
    for ((bundles, row), in_use) in bundles.iter().zip(rows).zip(in_use) {
        *in_use = bundles.in_use(isa, row);
        if in_use.count_ones() > if tables.is_mixed { 0 } else { MOST_BUNDLES } {
            *in_use = (1 << N_BUNDLES) - 1;
        }
        work += cost::tile_accumulate(tables.is_mixed, in_use.count_ones());
    }
    work
}
