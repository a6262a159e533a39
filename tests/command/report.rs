//! The HTML report.

use std::process::Command;

use crate::sample::*;
use crate::support::{Folder, assert_has, finish, printed};

/// A name that would break out of HTML and of a shell's quotes.
const NAME: &str = "<img src=x onerror=alert(1)> '\"$(touch ran)&amp;";

fn reported() -> Folder {
    let folder = Folder::with_sample();
    folder.write(&format!("{NAME}.emc"), folder.bytes("photons.emc"));
    folder.write("flat.bin", bytemuck::cast_slice(&[0.05f64; PIXELS]));
    let name = shlex::try_quote(NAME).unwrap();
    folder.ok(&format!("run {name}.emc --detector detector.h5 --background flat.bin --classes 3 --rotations 8 --iterations 8 -o {name}.h5"));
    folder.h5(&format!("{NAME}.h5"), |file| {
        file.dataset("frames/outlier")
            .unwrap()
            .write_raw(&Vec::from_iter((0..FRAMES).map(|d| i32::from(d == 11))))
            .unwrap();
    });
    folder.ok(&format!("report {name}.h5 -o page.html"));
    folder
}

#[test]
fn the_page_is_self_contained_and_keeps_names_as_text() {
    let page = reported().text("page.html");
    assert_eq!(page.matches("<button type=\"button\" aria-pressed").count(), 3);
    assert_eq!(page.matches("src=\"data:image/png").count(), 1);
    let parts = ["Log-likelihood", "Fluence", "Weight of background 0", "<tr><td>11<td>11"];
    assert_has(&page, &[&parts[..], &["&lt;img src=x", "Hit rate", "\"caption\":\"Best"]].concat());
    let text = page.split("<script").next().unwrap();
    assert!(!page.contains("<img src=x") && !page.contains("://") && !text.contains(">NaN"));
}

#[test]
fn the_page_does_without_the_photon_files_and_says_so() {
    let folder = Folder::with_sample();
    folder.run("photons.emc --detector detector.h5", "result.h5");
    folder.shell("mv photons.emc moved.emc");
    assert_has(&folder.ok("report result.h5"), &["warning: the page shows no frames", "--photons"]);
    assert_has(&folder.text("result.html"), &["No frames are shown", "\"examples\":[]"]);
    folder.ok("report result.h5 --overwrite --photons moved.emc");
    assert_has(&folder.text("result.html"), &["\"caption\":\"Worst"]);
    folder.write("other.emc", sparse_binary(&Vec::from_iter(counts().into_iter().rev())));
    folder.fails("report result.h5 --overwrite --photons other.emc", &["has changed"]);
}

/// The lines that a script gives, which is run in the page. Chromium keeps its storage in the folder.
fn visit(folder: &Folder, script: &str) -> Vec<String> {
    let user = format!(
        r#"<script>{{
        const slide = (field, value) => {{
            field[field.type === "checkbox" ? "checked" : "value"] = value;
            field.dispatchEvent(new Event("input", {{ bubbles: true }}));
        }};
        const press = (key) => document.activeElement.dispatchEvent(new KeyboardEvent("keydown", {{ key, bubbles: true }}));
        const text = (id) => document.getElementById(id).textContent;
        const dots = (canvas) => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
        const [view, fields] = [document.forms.view.elements, document.forms.selection.elements];
        const facts = [];
        {script}
        document.documentElement.textContent = ["", "facts", ...facts, ""].join("\n");
        }}</script>"#
    );
    folder.write("visited.html", folder.text("page.html").replace("</body>", &user));
    let output = finish(
        Command::new("chromium")
            .args([
                "--headless",
                "--no-sandbox",
                "--disable-gpu",
                "--disable-background-networking",
                "--no-first-run",
                "--dump-dom",
            ])
            .arg(format!("--user-data-dir={}", folder.path("profile").display()))
            .arg(folder.path("visited.html")),
    );
    let dom = html_escape::decode_html_entities(std::str::from_utf8(&output.stdout).unwrap());
    let lines =
        Vec::from_iter(dom.lines().skip_while(|line| *line != "facts").skip(1).map(String::from));
    assert!(lines.len() > 1, "{}", printed(&output));
    lines
}

#[test]
#[ignore = "needs Chromium"]
fn choosing_in_chromium_builds_a_command_that_works_and_outlives_a_reload() {
    let folder = reported();
    let facts = visit(
        &folder,
        r#"slide(view.order, "number");
        press("a");
        for (const number of [2, 1, 0, 1]) document.querySelector(`[data-class="${number}"] canvas`).click();
        press("i");
        slide(fields.probability, 60);
        slide(fields.error, 90);
        slide(fields.least, 4);
        slide(fields.most, fields.most.max - 3);
        facts.push(text("command"), fields.count.value, document.title);
        document.querySelector('[data-class="0"]').focus();
        for (const key of ["ArrowRight", "Enter", "ArrowRight"]) press(key);
        facts.push(text("title"));
        press("Home");
        facts.push(document.querySelector("[id=examples] p").textContent.endsWith(document.title.replace(".h5 - emc2d", ".emc")));
        facts.push([...document.querySelectorAll("dialog canvas")].every((canvas) => new Set(dots(canvas)).size > 5));
        const opened = document.getElementById("opened");
        for (const by of [5, -5]) {
            const { left, top } = opened.getBoundingClientRect();
            opened.dispatchEvent(new MouseEvent("click", { clientX: left + by, clientY: top + by }));
            facts.push(opened.open);
        }
        facts.push(text("place"));"#,
    );
    assert_has(
        &facts[0],
        &["--classes 0,2 --min-probability 0.6 --where 'model_error<=0.9' --where 'photons>="],
    );
    assert_eq!(facts[2], format!("{NAME}.h5 - emc2d"));
    assert!(facts[3].starts_with("Class 2") && facts[4..6] == ["true", "true"], "{facts:?}");
    assert_eq!(facts[6..9], ["true", "false", "1 of 3"], "a click outside closes the class");
    folder.shell(&facts[0]);
    let n_selected = folder.text("selected.csv").lines().count() - 1;
    assert!(n_selected > 0 && facts[1] == format!("{n_selected} frames selected"), "{facts:?}");
    assert!(!folder.path("ran").exists());

    let again = visit(
        &folder,
        r#"facts.push(text("command")); slide(fields.target, "round"); facts.push(text("command"));"#,
    );
    assert_eq!(again[0], facts[0]);
    folder.shell(&again[1]);
    assert_eq!(folder.value("second-round.h5", "n_frames"), n_selected as f64);
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_turns_copies_alike_and_removes_the_radial_mean() {
    let folder = Folder::new();
    folder.ok("simulate . --frames 300 --radius 16 --classes 3");
    folder.ok("run --config config.ini --start true_classes.h5 --iterations 1 -o result.h5");
    // Class 2 is class 0 after a quarter turn, and class 1 is round.
    let images = ndarray::Array3::from_shape_fn((3, 35, 35), |(class, m, n)| {
        let (x, y) = (m as f64 - 17.0, n as f64 - 17.0);
        let spot = |x: f64, y: f64| 9.0 * (-((x - 9.0).powi(2) + y * y) / 20.0).exp();
        (1.0 + [spot(x, y), 0.0, spot(y, -x)][class]) * (-x.hypot(y) / 4.0).exp()
    });
    folder.h5("result.h5", |file| file.dataset("classes").unwrap().write(&images).unwrap());
    folder.ok("report result.h5 -o page.html");
    let facts = visit(
        &folder,
        r#"const canvasOf = (number) => document.querySelector(`[data-class="${number}"] canvas`);
        // The reddest place, as a share of the width and of the height, and how red it is.
        const spot = (number) => {
            const [all, side, sums] = [dots(canvasOf(number)), canvasOf(number).width, [0, 0, 0]];
            for (let at = 0; at < side * side; at++) {
                const red = Math.max(0, all[4 * at] - all[4 * at + 2] - 40);
                [((at % side) + 0.5) / side, (Math.floor(at / side) + 0.5) / side, 1].forEach((part, k) => (sums[k] += red * part));
            }
            return sums[2] ? [sums[0] / sums[2], sums[1] / sums[2]].map((share) => Math.round(4 * share)) : "none";
        };
        slide(view.flat, true);
        facts.push(spot(0), spot(2), spot(1));
        slide(view.turned, true);
        facts.push(String(spot(0)) === String(spot(2)));
        const before = String(dots(canvasOf(0)));
        slide(view.contrast, 5);
        slide(view.order, "likeness");
        const order = [...document.querySelectorAll("[data-class]")].map((card) => card.dataset.class);
        facts.push(String(dots(canvasOf(0))) !== before, Math.abs(order.indexOf("0") - order.indexOf("2")));"#,
    );
    assert_eq!(facts[..6], ["3,2", "2,1", "none", "true", "true", "1"]);
}
