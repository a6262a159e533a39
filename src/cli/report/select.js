// Builds the `emc2d select` command from the classes that are pressed.
"use strict";
const form = document.getElementById("selection");
const command = document.getElementById("command");
const cards = [...document.querySelectorAll("button[data-class]")];
const isChosen = (card) => card.getAttribute("aria-pressed") === "true";

function update() {
  const { probability, threshold, target, copy, count } = form.elements;
  const percent = Number(probability.value);
  const chosen = cards.filter(isChosen);
  const classes = chosen.map((card) => Number(card.dataset.class)).sort((a, b) => a - b);
  const tallies = chosen.flatMap((card) => JSON.parse(card.dataset.tally).slice(percent));
  const frames = tallies.reduce((sum, tally) => sum + tally, 0);
  const least = percent > 0 ? ` --min-probability ${percent / 100}` : "";
  threshold.value = (percent / 100).toFixed(2);
  count.value = `${frames.toLocaleString("en")} frames selected`;
  copy.disabled = chosen.length === 0;
  command.textContent = copy.disabled
    ? "# Click classes to build the command that selects their frames."
    : `${form.dataset.command} --classes ${classes.join(",")}${least} ${target.value}`;
}

for (const card of cards) {
  card.addEventListener("click", () => {
    card.setAttribute("aria-pressed", String(!isChosen(card)));
    update();
  });
}
form.addEventListener("input", update);
form.elements.copy.addEventListener("click", () => {
  // Where the clipboard is closed to the page, the command is at least marked for copying.
  getSelection().selectAllChildren(command);
  navigator.clipboard?.writeText(command.textContent).catch(() => {});
});
update();
