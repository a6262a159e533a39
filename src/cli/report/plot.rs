//! Small plots as inline SVG.

use std::fmt::Write;

/// Appends to a string, which cannot fail.
macro_rules! put {
    ($html:expr, $($format:tt)+) => {{ let _ = write!($html, $($format)+); }};
}
pub(super) use put;

/// The edges of the plotting area, within a picture of 340 x 190.
const LEFT: f64 = 62.0;
const RIGHT: f64 = 325.0;
const TOP: f64 = 8.0;
const BOTTOM: f64 = 154.0;
const BINS: usize = 40;

/// The least and greatest finite value, or zeros.
pub fn extremes(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let spans = values.filter(|value| value.is_finite()).map(|value| (value, value));
    spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default()
}

#[derive(Clone, Copy)]
struct Axis {
    low: f64,
    high: f64,
    least_step: f64,
    /// Whether its values are decimal logarithms, which its labels undo.
    is_logarithmic: bool,
}

impl Axis {
    fn spanning((low, high): (f64, f64)) -> Self {
        let is_flat = high - low <= 1e-9 * high.abs();
        let margin = if is_flat { (0.05 * high.abs()).max(0.05) } else { 0.0 };
        Self { low: low - margin, high: high + margin, least_step: 0.0, is_logarithmic: false }
    }

    fn counting(low: usize, high: usize) -> Self {
        Self {
            low: low as f64,
            high: high.max(low + 1) as f64,
            least_step: 1.0,
            is_logarithmic: false,
        }
    }

    /// Over whole decades.
    fn logarithmic((low, high): (f64, f64)) -> Self {
        let (low, high) = (low.floor(), high.ceil().max(low.floor() + 1.0));
        Self { low, high, least_step: 1.0, is_logarithmic: true }
    }

    fn share(self, value: f64) -> f64 {
        (value - self.low) / (self.high - self.low)
    }

    /// Round values, each with a label that has just enough digits.
    fn ticks(self) -> impl Iterator<Item = (f64, String)> {
        let rough = ((self.high - self.low) / 5.0).max(self.least_step);
        let power = 10f64.powf(rough.log10().floor());
        let step = power
            * [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= rough).unwrap_or(10.0);
        let (largest, finest) =
            (self.low.abs().max(self.high.abs()).log10().floor(), step.log10().floor());
        let values = (0..7).map(move |n| ((self.low / step).ceil() + f64::from(n)) * step + 0.0);
        values.filter(move |&value| value <= self.high + 1e-9 * step).map(move |value| {
            let label = match value == 0.0 {
                _ if self.is_logarithmic && value > 5.0 => format!("1e{value}"),
                _ if self.is_logarithmic => 10f64.powi(value as i32).to_string(),
                true => "0".into(),
                false if (-3.0..5.0).contains(&largest) => format!("{value:.*}", -finest as usize),
                false => format!("{value:.*e}", (largest - finest) as usize),
            };
            (value, label)
        })
    }
}

struct Frame {
    x: Axis,
    y: Axis,
}

impl Frame {
    fn across(&self, value: f64) -> f64 {
        LEFT + (RIGHT - LEFT) * self.x.share(value)
    }

    fn down(&self, value: f64) -> f64 {
        BOTTOM - (BOTTOM - TOP) * self.y.share(value)
    }

    fn figure(&self, title: &str, x_label: &str, marks: &str) -> String {
        let mut svg = format!(
            r#"<figure><figcaption>{title}</figcaption><svg viewBox="0 0 340 190" role="img" aria-label="{title}">"#
        );
        for (value, label) in self.y.ticks() {
            let y = self.down(value);
            put!(svg, r#"<path class="grid" d="M{LEFT} {y:.1}H{RIGHT}"/>"#);
            let (x, y) = (LEFT - 5.0, y + 3.0);
            put!(svg, r#"<text x="{x}" y="{y:.1}" text-anchor="end">{label}</text>"#);
        }
        for (value, label) in self.x.ticks() {
            let (x, y) = (self.across(value), BOTTOM + 15.0);
            put!(svg, r#"<path class="grid" d="M{x:.1} {BOTTOM}v4"/>"#);
            put!(svg, r#"<text x="{x:.1}" y="{y}">{label}</text>"#);
        }
        let (x, y) = ((LEFT + RIGHT) / 2.0, BOTTOM + 30.0);
        put!(svg, r#"<text x="{x}" y="{y}">{x_label}</text>{marks}</svg></figure>"#);
        svg
    }
}

/// A value for each iteration.
pub fn history(title: &str, values: &[f64]) -> String {
    let y = Axis::spanning(extremes(values.iter().copied()));
    let frame = Frame { x: Axis::counting(1, values.len()), y };
    let points = (1..).zip(values).filter(|(_, value)| value.is_finite());
    let points: Vec<_> = points
        .map(|(i, &value)| format!("{:.1} {:.1}", frame.across(i.into()), frame.down(value)))
        .collect();
    // The closing step of no length makes a single point visible.
    let line = if points.is_empty() {
        String::new()
    } else {
        format!(r#"<path class="line" d="M{}h0"/>"#, points.join("L"))
    };
    frame.figure(title, "iteration", &line)
}

/// How many frames have each value. The top 0.5 % join the last bar, so that they cannot squash the rest.
pub fn histogram(title: &str, mut values: Vec<f64>) -> String {
    values.retain(|value| value.is_finite());
    values.sort_unstable_by(f64::total_cmp);
    let bulk = &values[..values.len() - values.len() / 200];
    let x = Axis::spanning(extremes(bulk.iter().copied().chain([0.0])));
    bars(title, x, &values)
}

/// The same on a logarithmic axis, which has room for all values above 0.
pub fn log_histogram(title: &str, mut values: Vec<f64>) -> String {
    values.retain(|value| value.is_finite() && *value > 0.0);
    values.iter_mut().for_each(|value| *value = value.log10());
    bars(title, Axis::logarithmic(extremes(values.iter().copied())), &values)
}

fn bars(title: &str, x: Axis, values: &[f64]) -> String {
    let mut counts = [0usize; BINS];
    values
        .iter()
        .for_each(|&value| counts[((x.share(value) * BINS as f64) as usize).min(BINS - 1)] += 1);
    let frame = Frame { x, y: Axis::counting(0, counts.into_iter().max().unwrap_or(0)) };
    let width = (RIGHT - LEFT) / BINS as f64;
    let mut bars = String::new();
    for (bin, count) in counts.into_iter().enumerate().filter(|&(_, count)| count > 0) {
        let (left, top) = (LEFT + bin as f64 * width, frame.down(count as f64).min(BOTTOM - 1.0));
        put!(
            bars,
            r#"<rect x="{left:.1}" y="{top:.1}" width="{:.1}" height="{:.1}"><title>{count} frames</title></rect>"#,
            width - 0.8,
            BOTTOM - top
        );
    }
    frame.figure(title, "", &bars)
}
