// The gallery: its order, the opened class, the keys, and what a reload must not lose.
const gallery = document.getElementById("classes");
const controls = document.getElementById("view").elements;
const dialog = document.getElementById("opened");
const buttons = dialog.querySelector("form").elements;
const fields = [...controls, ...cuts].filter((field) => field.matches("input, select"));
const valueOf = (field) => (field.type === "checkbox" ? "checked" : "value");
let order = [];
let current = 0;

// A browser may keep no storage, and the page then works without.
function remember() {
  const values = fields.map((field) => field[valueOf(field)]);
  try {
    localStorage.setItem(data.key, JSON.stringify({ chosen: cards.map(isChosen), values }));
  } catch {}
}

function recall() {
  try {
    const { chosen, values } = JSON.parse(localStorage.getItem(data.key));
    cards.forEach((card, number) => card.setAttribute("aria-pressed", chosen[number]));
    fields.forEach((field, at) => (field[valueOf(field)] = values[at]));
  } catch {}
}

function choose(isKept) {
  cards.forEach((card, number) => card.setAttribute("aria-pressed", isKept(isChosen(card), number)));
  buttons.keep.setAttribute("aria-pressed", isChosen(cards[current]));
  showSelection();
  remember();
}

const toggle = (chosen) => choose((was, number) => was !== (number === chosen));

// Tab stops at one card only, so that it leads on to the cuts.
function moveTo(number) {
  for (const button of cards[current].parentNode.children) button.tabIndex = -1;
  current = number;
  for (const button of cards[current].parentNode.children) button.tabIndex = 0;
}

function sort() {
  const by = controls.order.value;
  const rank = (number) => (by === "number" ? -number : data.classes[number][by]);
  order = [...cards.keys()].sort((a, b) => rank(b) - rank(a) || data.classes[b].count - data.classes[a].count);
  gallery.append(...order.map((number) => cards[number].parentNode));
  moveTo(order[0]);
}

function paintGallery() {
  cards.forEach((card, number) => paintClass(card.querySelector("canvas"), number, controls, 160));
  paintLegend(controls);
}

function open(number) {
  moveTo(number);
  const [title, ...facts] = [...cards[number].querySelectorAll("b, span")].map((line) => line.textContent);
  document.getElementById("title").textContent = title;
  document.getElementById("facts").textContent = facts.filter(Boolean).join(" · ");
  document.getElementById("place").textContent = `${order.indexOf(number) + 1} of ${order.length}`;
  buttons.keep.setAttribute("aria-pressed", isChosen(cards[number]));
  paintClass(document.getElementById("large"), number, controls, 600);
  const columns = data.classes[number].examples.flatMap(({ caption, file, pictures }) => {
    const text = document.createElement("p");
    text.textContent = `${caption} of ${document.getElementById(`file-${file}`).textContent.split("/").pop()}`;
    const canvases = pictures.map((picture, row) => {
      const canvas = Object.assign(document.createElement("canvas"), { role: "img", ariaLabel: ["Counts", "Expected counts"][row] });
      paint(canvas, logsOf(picture), { ...picture, palette: palettes[0] });
      return canvas;
    });
    return [text, ...canvases];
  });
  document.getElementById("examples").replaceChildren(...columns);
  if (!dialog.open) dialog.showModal();
}

function step(by) {
  const number = order[Math.min(order.length - 1, Math.max(0, order.indexOf(current) + by))];
  if (dialog.open) open(number);
  else cards[number].focus();
}

cards.forEach((card, number) => {
  card.addEventListener("click", () => toggle(number));
  card.nextElementSibling.addEventListener("click", () => open(number));
  card.parentNode.addEventListener("focusin", () => moveTo(number));
});
controls.all.addEventListener("click", () => choose(() => true));
controls.none.addEventListener("click", () => choose(() => false));
controls.invert.addEventListener("click", () => choose((was) => !was));
buttons.keep.addEventListener("click", () => toggle(current));
buttons.previous.addEventListener("click", () => step(-1));
buttons.next.addEventListener("click", () => step(1));
// A click on the backdrop comes to the dialog, from outside its box.
dialog.addEventListener("click", ({ target, offsetX: x, offsetY: y }) => {
  if (target === dialog && (x < 0 || y < 0 || x > dialog.offsetWidth || y > dialog.scrollHeight)) dialog.close();
});
dialog.addEventListener("close", () => cards[current].focus());

for (const field of fields) {
  const show = field.form === form ? showSelection : field === controls.order ? sort : paintGallery;
  field.addEventListener("input", () => {
    show();
    remember();
  });
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches?.("select")) return;
  const across = () => (dialog.open ? 1 : getComputedStyle(gallery).gridTemplateColumns.split(" ").length);
  const moves = {
    ArrowLeft: () => step(-1),
    ArrowRight: () => step(1),
    ArrowUp: () => step(-across()),
    ArrowDown: () => step(across()),
    Home: () => step(-order.length),
    End: () => step(order.length),
  };
  const letters = { a: controls.all, n: controls.none, i: controls.invert };
  if (moves[event.key] && (dialog.open || gallery.contains(event.target))) moves[event.key]();
  else if (event.key === "Enter" && cards.includes(event.target)) open(current);
  else if (letters[event.key.toLowerCase()] && !dialog.open) letters[event.key.toLowerCase()].click();
  else return;
  event.preventDefault();
});

recall();
sort();
showSelection();
paintGallery();
