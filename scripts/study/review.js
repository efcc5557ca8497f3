"use strict";
const byId = (id) => document.getElementById(id);
const scans = JSON.parse(byId("scans").textContent);
const pictures = document.currentScript.dataset.pictures;
const figures = [...document.querySelectorAll("figure")];
const WHEEL_STEP = 40; // pixels of scrolling for one slice, so that a touchpad does not race
let current = 0;
let activePlane = 0;
let positions = [];
let scrolled = 0;

// Marks that `measure` has not read yet stay in the browser, so that closing the page loses none.
// Each holds the mark that it replaced, and lapses once the page comes with another.
const store = `dcpseg review ${location.pathname}`;
const keyOf = (scan) => `${scan.mask} ${scan.case}`;
let pending = {};
try {
  pending = JSON.parse(localStorage.getItem(store)) ?? {};
} catch {} // a browser may forbid storage
for (const scan of scans) {
  scan.read = scan.mark;
  if (pending[keyOf(scan)]?.read === scan.read) scan.mark = pending[keyOf(scan)].mark;
}
let unsaved = scans.some((scan) => scan.mark !== scan.read);

function remember() {
  const changed = scans.filter((scan) => scan.mark !== scan.read);
  const entries = changed.map((scan) => [keyOf(scan), { mark: scan.mark, read: scan.read }]);
  try {
    localStorage.setItem(store, JSON.stringify(Object.fromEntries(entries)));
  } catch {}
}

const rows = scans.map((scan, index) => {
  const row = document.createElement("button");
  row.appendChild(document.createElement("span")).textContent = scan.case;
  row.className = scan.flagged ? "flagged" : "";
  row.dataset.brief = scan.brief;
  row.dataset.mark = scan.mark;
  row.onclick = () => showScan(index);
  return row;
});
byId("list").append(...rows);

function showScan(index) {
  rows[current].ariaCurrent = false;
  current = Math.max(0, Math.min(scans.length - 1, index));
  rows[current].ariaCurrent = true;
  rows[current].scrollIntoView({ block: "nearest" });
  const scan = scans[current];
  byId("case").textContent = scan.case;
  byId("source").textContent = scan.source;
  byId("doubt").textContent = scan.doubt ? `Doubt: ${scan.doubt}` : "No flags";
  byId("doubt").className = scan.flagged ? "flagged" : "";
  document.querySelectorAll(".volume").forEach((place, i) => (place.textContent = scan.volumes[i]));
  scan.planes.forEach((plane, i) => {
    const figure = figures[i];
    figure.style.flex = `${100 * plane.aspect} 1 0`;
    figure.style.maxWidth = `${65 * plane.aspect}vh`;
    figure.querySelector(".view").style.aspectRatio = plane.aspect;
    // New elements, as a browser shows the last scan's picture until the next has loaded.
    for (const [layer, ending] of [[".scan", "jpg"], [".mask", "png"]]) {
      const old = figure.querySelector(layer);
      const image = Object.assign(new Image(), { className: old.className, alt: old.alt });
      image.src = `${pictures}/${plane.file}.${ending}`;
      image.style.height = `${100 * plane.slices.length}%`;
      old.replaceWith(image);
    }
    figure.querySelectorAll("b").forEach((place, side) => (place.textContent = plane.letters[side] ?? ""));
    figure.querySelector("input").max = plane.slices.length - 1;
    showSlice(i, plane.start);
  });
  showMarks();
}

function showSlice(i, position) {
  const plane = scans[current].planes[i];
  positions[i] = Math.max(0, Math.min(plane.slices.length - 1, position));
  for (const image of figures[i].querySelectorAll("img")) image.style.top = `${-100 * positions[i]}%`;
  figures[i].querySelector("input").value = positions[i];
  const caption = `${plane.title}, slice ${plane.slices[positions[i]] + 1} of ${plane.total}`;
  figures[i].querySelector("figcaption").textContent = caption;
}

function showMarks() {
  const count = (mark) => scans.filter((scan) => scan.mark === mark).length;
  byId("progress").textContent = `${count("accepted")} accepted, ${count("rejected")} rejected, ${count("")} to go`;
  byId("accept").ariaPressed = scans[current].mark === "accepted";
  byId("reject").ariaPressed = scans[current].mark === "rejected";
  byId("unsaved").textContent = unsaved ? "Some marks are not saved." : "";
}

function choosePlane(i) {
  activePlane = i;
  figures.forEach((figure, other) => figure.classList.toggle("active", other === i));
}

// A mark moves on to the next scan. The same mark again takes it back.
function setMark(mark) {
  const scan = scans[current];
  scan.mark = scan.mark === mark ? "" : mark;
  rows[current].dataset.mark = scan.mark;
  unsaved = true;
  remember();
  showScan(current + (scan.mark ? 1 : 0));
}

// As in dcpseg's own tables, text that a spreadsheet would run as a formula follows an apostrophe.
const cell = (text) => `"${text.replace(/^'*[-=+@\t\r]/, "'$&").replaceAll('"', '""')}"`;

function saveMarks() {
  const lines = scans.map((scan) => [scan.case, scan.mark, scan.mask].map(cell).join(","));
  const file = new Blob([["case,mark,mask", ...lines, ""].join("\r\n")], { type: "text/csv" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: "marks.csv" }).click();
  unsaved = false;
  showMarks();
}

const toggleMask = () => document.body.classList.toggle("bare");
const keys = {
  a: () => setMark("accepted"),
  r: () => setMark("rejected"),
  m: toggleMask,
  1: () => choosePlane(0),
  2: () => choosePlane(1),
  3: () => choosePlane(2),
  arrowup: () => showSlice(activePlane, positions[activePlane] + 1),
  arrowdown: () => showSlice(activePlane, positions[activePlane] - 1),
  arrowleft: () => showScan(current - 1),
  arrowright: () => showScan(current + 1),
};
document.onkeydown = (event) => {
  const key = event.key.toLowerCase();
  const heldMark = event.repeat && (key === "a" || key === "r"); // it would mark scans that nobody saw
  if (!Object.hasOwn(keys, key) || event.ctrlKey || event.metaKey || event.altKey || heldMark) return;
  event.preventDefault();
  keys[key]();
};
figures.forEach((figure, i) => {
  figure.onpointerenter = () => choosePlane(i);
  figure.querySelector("input").oninput = (event) => showSlice(i, Number(event.target.value));
  figure.onwheel = (event) => {
    event.preventDefault();
    scrolled += event.deltaMode ? event.deltaY * WHEEL_STEP : event.deltaY;
    if (Math.abs(scrolled) < WHEEL_STEP) return;
    showSlice(i, positions[i] - Math.sign(scrolled));
    scrolled = 0;
  };
});
byId("accept").onclick = keys.a;
byId("reject").onclick = keys.r;
byId("toggle").onclick = toggleMask;
byId("save").onclick = saveMarks;
window.onbeforeunload = () => (unsaved ? true : undefined);

remember();
choosePlane(0);
showScan(0);
