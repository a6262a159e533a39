// The selection: the classes that are pressed and the cuts, as a count and as a command.
const form = document.getElementById("selection");
const cuts = form.elements;
const command = document.getElementById("command");
// By class, whatever their order on the page.
const cards = [...document.querySelectorAll("button[data-class]")].sort((a, b) => a.dataset.class - b.dataset.class);
const isChosen = (card) => card.getAttribute("aria-pressed") === "true";
const counted = (count) => count.toLocaleString("en");

// Four bytes for each kind of frame: its steps of probability, model error and photons, and how many there are.
const tallies = data.classes.map((own) => bytesOf(own.tally));
cuts.least.max = data.photonSteps.length - 1;
cuts.most.max = data.photonSteps.length;
cuts.most.value = cuts.most.max;
cuts.error.disabled = !data.hasErrors;

function nPassing(tally, probability, error, least, most) {
  let count = 0;
  for (let at = 0; at < tally.length; at += 4) {
    const photons = tally[at + 2];
    if (tally[at] >= probability && tally[at + 1] <= error && photons >= least && photons < most) count += tally[at + 3];
  }
  return count;
}

// Like 0,3,5-7.
function asList(numbers) {
  const starts = numbers.filter((number, at) => numbers[at - 1] !== number - 1);
  const ends = numbers.filter((number, at) => numbers[at + 1] !== number + 1);
  return starts.map((start, at) => (start === ends[at] ? start : `${start}-${ends[at]}`)).join(",");
}

function showSelection() {
  const steps = [cuts.probability, cuts.error, cuts.least, cuts.most].map((slider) => Number(slider.value));
  const [probability, error, least, most] = steps;
  const limits = [
    [cuts.probabilityText, probability > 0, `≥ ${probability / 100}`, `--min-probability ${probability / 100}`],
    [cuts.errorText, error <= 100, `≤ ${error / 100}`, `--where 'model_error<=${error / 100}'`],
    [cuts.leastText, least > 0, `≥ ${data.photonSteps[least]}`, `--where 'photons>=${data.photonSteps[least]}'`],
    [cuts.mostText, most < cuts.most.max, `< ${data.photonSteps[most]}`, `--where 'photons<${data.photonSteps[most]}'`],
  ];
  for (const [output, isSet, text] of limits) {
    output.value = isSet ? text : `${text[0]} (no cut)`;
    output.nextElementSibling.setAttribute("aria-valuetext", output.value);
  }
  const flags = limits.filter(([, isSet]) => isSet).map((limit) => limit[3]);
  const passing = tallies.map((tally) => nPassing(tally, ...steps));
  cards.forEach((card, number) => {
    card.querySelector(".passing").textContent = flags.length ? `${counted(passing[number])} pass the cuts` : "";
  });
  const chosen = [...cards.keys()].filter((number) => isChosen(cards[number]));
  cuts.count.value = `${counted(chosen.reduce((sum, number) => sum + passing[number], 0))} frames selected`;
  cuts.copy.disabled = chosen.length === 0;
  const { result, moved } = form.dataset;
  const [start, end] =
    cuts.target.value === "round"
      ? [`emc2d run --from ${result} --keep`, "-o second-round.h5"]
      : [`emc2d select ${result} --classes`, cuts.target.value];
  command.textContent = cuts.copy.disabled
    ? "# Click classes to build the command that selects their frames."
    : [start, asList(chosen), ...flags, end, moved].join(" ").trim();
}

cuts.copy.addEventListener("click", () => {
  // Where the clipboard is closed to the page, the command is at least marked for copying.
  getSelection().selectAllChildren(command);
  navigator.clipboard?.writeText(command.textContent).catch(() => {});
});
