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
    assert_eq!(page.matches("src=\"data:image/png").count(), 4);
    assert_has(
        &page,
        &[
            "Log-likelihood",
            "Fluence",
            "Weight of background 0",
            "<tr><td>11<td>11",
            "&lt;img src=x",
        ],
    );
    assert!(!page.contains("<img src=x") && !page.contains("://") && !page.contains("NaN"));
}

#[test]
#[ignore = "needs Chromium"]
fn clicking_classes_in_chromium_builds_a_command_that_works() {
    let folder = reported();
    let user = r#"<script>
        for (const number of [2, 1, 0, 1]) document.querySelector(`[data-class="${number}"] img`).click();
        const fields = document.forms.selection.elements;
        fields.probability.value = 60;
        fields.probability.dispatchEvent(new Event("input", { bubbles: true }));
        addEventListener("load", () => {
            const drawn = [...document.images].map((image) => image.naturalWidth > 0);
            const facts = [document.getElementById("command").textContent, fields.count.value, drawn, document.title];
            document.documentElement.textContent = ["", ...facts, ""].join("\n");
        });
    </script>"#;
    folder.write("clicked.html", folder.text("page.html").replace("</body>", user));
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
            .arg(folder.path("clicked.html")),
    );
    let dom = html_escape::decode_html_entities(std::str::from_utf8(&output.stdout).unwrap());
    let lines: Vec<_> = dom.lines().skip_while(|line| !line.starts_with("emc2d select")).collect();
    let [command, count, drawn, title, ..] = lines[..] else { panic!("{}", printed(&output)) };
    assert_eq!([drawn, title], ["true,true,true,true", &format!("{NAME}.h5 - emc2d")]);
    assert_has(command, &["--classes 0,2 --min-probability 0.6 "]);
    folder.shell(command);
    assert_eq!(
        count,
        format!("{} frames selected", folder.text("selected.csv").lines().count() - 1)
    );
    assert!(!folder.path("ran").exists());
}
