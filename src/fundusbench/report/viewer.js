// The gallery: four panes of one photograph, with one zoom. `gallery` is `Contents` of gallery.py.
const MOST_ZOOM = 16, ZOOM_STEP = 1.5, PAN_STEP = 0.15; // the last as a share of what is in view
const $ = id => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const panes = $("panes"), selects = ["case", "first", "second"];
const view = { zoom: 1, left: 0, top: 0 }; // the corner is in shares of the picture's side
const chosenCase = () => gallery.cases[$("case").selectedIndex];

// What is shown

function fill(id, shown, absent) {
  const [picture, marks] = $(id).querySelectorAll("img");
  const set = (image, place) => {
    image.hidden = place == null;
    if (place != null) image.src = gallery.images[place];
  };
  set(picture, shown?.picture);
  set(marks, $("marks").checked ? shown?.marks : null);
  $(id).querySelector("figcaption").textContent = shown ? shown.caption : absent;
}

function show() {
  const shown = chosenCase();
  fill("input-pane", shown.input);
  for (const id of ["first", "second"]) {
    fill(`${id}-pane`, shown.outputs[$(id).value], "This row was not run on this photograph.");
  }
  fill("reference-pane", shown.reference, "This photograph has no clean original.");
  $("group").textContent = shown.group;
  $("reference-title").textContent = shown.reference_title;
  $("marks").disabled = !shown.legend.length;
  $("legend").replaceChildren(...($("marks").checked ? shown.legend : []).map(([colour, meaning]) => {
    const entry = document.createElement("span"), swatch = document.createElement("i");
    swatch.style.background = colour;
    entry.append(swatch, meaning);
    return entry;
  }), $("marks").checked ? shown.advice : "");
  panes.classList.toggle("large", $("large").checked);
  look();
  remember();
}

function look(changes = {}) {
  Object.assign(view, changes);
  for (const edge of ["left", "top"]) view[edge] = clamp(view[edge], 0, 1 - 1 / view.zoom);
  for (const name in view) panes.style.setProperty(`--${name}`, view[name]);
  panes.classList.toggle("zoomed", view.zoom > 1);
  $("zoom").textContent = `${view.zoom.toFixed(1)}×`;

  const { figure } = chosenCase(), share = value => Math.floor(value * 1000) / 1000;
  $("close-up").hidden = !figure || view.zoom == 1;
  if (figure) $("close-up").querySelector("code").textContent =
    `{data: ${JSON.stringify(figure.data)}, image: ${JSON.stringify(figure.image)}, ` +
    `box: {left: ${share(view.left)}, top: ${share(view.top)}, side: ${share(1 / view.zoom)}}}`;
}

// The point at (x, y), in shares of a pane, stays where it is.
function zoomBy(factor, [x, y] = [0.5, 0.5]) {
  const zoom = clamp(view.zoom * factor, 1, MOST_ZOOM), narrower = 1 / view.zoom - 1 / zoom;
  look({ zoom, left: view.left + x * narrower, top: view.top + y * narrower });
}

const panBy = (x, y) => look({ left: view.left + x / view.zoom, top: view.top + y / view.zoom });

function turn(steps) {
  $("case").selectedIndex = ($("case").selectedIndex + steps + gallery.cases.length) % gallery.cases.length;
  show();
}

function swap() {
  [$("first").value, $("second").value] = [$("second").value, $("first").value];
  show();
}

// Back and reload. A browser would restore the controls after this script has drawn the panes, and so put one
// method's name over another's picture. So they have autocomplete="off", and the history keeps the choice.

function remember() {
  const chosen = Object.fromEntries(selects.map(id => [id, $(id).value]));
  history.replaceState({ ...chosen, marks: $("marks").checked, large: $("large").checked }, "");
}

function restore(state) {
  for (const id of selects) {
    if ([...$(id).options].some(option => option.value === state[id])) $(id).value = state[id];
  }
  for (const id of ["marks", "large"]) $(id).checked = Boolean(state[id]);
}

// Mouse, touch and keys

function pointAt(event) {
  const box = event.currentTarget.getBoundingClientRect();
  return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
}

for (const pane of panes.querySelectorAll(".pane")) {
  let held = null;
  pane.onpointerdown = event => {
    if (event.button || !event.isPrimary) return;
    held = pointAt(event);
    pane.setPointerCapture(event.pointerId);
  };
  pane.onpointermove = event => {
    if (!held || !event.isPrimary) return;
    const now = pointAt(event);
    panBy(held[0] - now[0], held[1] - now[1]);
    held = now;
  };
  pane.onlostpointercapture = () => { held = null; };
  pane.ondblclick = event => zoomBy(event.shiftKey ? 0.5 : 2, pointAt(event));
  pane.addEventListener("wheel", event => {
    if (!event.ctrlKey && document.activeElement != panes) return; // the reader is only scrolling past
    event.preventDefault();
    zoomBy(ZOOM_STEP ** clamp(-event.deltaY / (event.deltaMode ? 3 : 100), -1, 1), pointAt(event));
  }, { passive: false });
}

const keys = {
  "+": () => zoomBy(ZOOM_STEP), "=": () => zoomBy(ZOOM_STEP), "-": () => zoomBy(1 / ZOOM_STEP), "0": () => zoomBy(0),
  ArrowLeft: () => panBy(-PAN_STEP, 0), ArrowRight: () => panBy(PAN_STEP, 0),
  ArrowUp: () => panBy(0, -PAN_STEP), ArrowDown: () => panBy(0, PAN_STEP),
  n: () => turn(1), p: () => turn(-1), s: swap, m: () => $("marks").click(),
};
panes.onkeydown = event => {
  if (event.target != panes || event.ctrlKey || event.metaKey || event.altKey || !(event.key in keys)) return;
  event.preventDefault();
  keys[event.key]();
};
for (const button of document.querySelectorAll("[data-key]")) button.onclick = keys[button.dataset.key];
for (const id of [...selects, "marks", "large"]) $(id).onchange = show;
// A link within the page adds an entry to the history. This fires at once, and hashchange only later.
addEventListener("popstate", remember);

if (history.state) restore(history.state);
show();
