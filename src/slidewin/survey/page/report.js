"use strict";
// Names are only ever put into the page as text nodes or attribute values.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const hasFrames = data.countTitles.includes("frame");
const PAGE = { images: 24, crops: 240, counts: 500, image: 240 };
const REJECTED = "#e5193c";

const detections = [];
data.images.forEach((image, index) => {
  Object.assign(image, { index, detections: [] });
  for (let start = 0; start < image.boxes.length; start += 6) {
    const [kind, score, ...box] = image.boxes.slice(start, start + 6);
    const detection = { id: detections.length, number: start / 6, image, kind, score, box };
    image.detections.push(detection);
    detections.push(detection);
  }
});
const leastSureFirst = [...detections].sort((a, b) => a.score - b.score);
const lowest = Math.floor(100 * (leastSureFirst[0]?.score ?? 0)) / 100;
const highest = Math.max(1, Math.ceil(leastSureFirst.at(-1)?.score ?? 1));

// The reader's corrections

const review = { threshold: lowest, hidden: new Set(), rejected: new Set() };
const place = { view: "images", image: 0, pages: {} };
const isShown = (each) => each.score >= review.threshold && !review.hidden.has(each.kind);
const isCounted = (each) => isShown(each) && !review.rejected.has(each.id);

function recall() {
  try {
    const { threshold, hidden, rejected } = JSON.parse(localStorage.getItem(data.id));
    Object.assign(review, { threshold, hidden: new Set(hidden), rejected: new Set(rejected) });
  } catch {
    // Nothing is stored yet, or the browser stores nothing.
  }
}

function remember() {
  try {
    localStorage.setItem(data.id, JSON.stringify({ ...review, hidden: [...review.hidden], rejected: [...review.rejected] }));
  } catch {
    window.onbeforeunload = (event) => event.preventDefault();
  }
}

function toggle(set, item) {
  if (!set.delete(item)) set.add(item);
  remember();
}

function tally(listed, test = isCounted) {
  const counts = data.classes.map(() => 0);
  for (const each of listed) counts[each.kind] += test(each);
  return counts;
}

// Saved files

function countTable() {
  const first = data.countTitles.length - data.classes.length;
  const isWanted = (_, column) => !review.hidden.has(column - first);
  const rows = data.images.map((image) => {
    const counts = tally(image.detections);
    const total = counts.reduce((a, b) => a + b, 0);
    return [image.name, ...(hasFrames ? [image.frame, image.time] : []), ...image.place, total, ...counts];
  });
  return [data.countTitles, ...rows].map((row) => row.filter(isWanted));
}

function labelTable() {
  const rows = data.images.filter((image) => image.size).flatMap((image) => {
    const boxes = image.detections.filter(isCounted).map((each) => [data.classes[each.kind], ...each.box]);
    // A row with no box makes its image a background.
    return (boxes.length ? boxes : [Array(5).fill(null)]).map((row) => [image.name, ...row, ...(hasFrames ? [image.frame] : [])]);
  });
  return [["image", "label", "xmin", "ymin", "xmax", "ymax", ...(hasFrames ? ["frame"] : [])], ...rows];
}

function asCsv(rows) {
  const cell = (value) => {
    if (typeof value !== "string") return value ?? "";
    const text = /^[=+\-@\t\r\n']/.test(value) ? `'${value}` : value; // A spreadsheet would run it as a formula.
    return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  return rows.map((row) => row.map(cell).join(",") + "\r\n").join("");
}

function asPoints([titles, ...rows]) {
  const features = rows.map((row) => {
    const properties = Object.fromEntries(titles.map((title, column) => [title, row[column]]));
    const { longitude, latitude } = properties;
    return { type: "Feature", geometry: latitude === null ? null : { type: "Point", coordinates: [longitude, latitude] }, properties };
  });
  return JSON.stringify({ type: "FeatureCollection", ...data.countFormat, features });
}

function save(ending, text) {
  const href = URL.createObjectURL(new Blob([text]));
  make("a", { href, download: `${data.title}-${ending}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

// Pieces of the page

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const colour = (kind) => data.colours[kind % data.colours.length];
const nameOf = (image) => image.name + (image.frame === null ? "" : `, frame ${image.frame}`);
const plural = (count, word) => `${count.toLocaleString("en")} ${word}${count === 1 ? "" : "s"}`;

function countsText(image) {
  const parts = tally(image.detections).map((count, kind) => count && `${count} ${data.classes[kind]}`);
  return parts.filter(Boolean).join(", ") || "nothing counted";
}

function picture(image, number) {
  if (!image.size) return make("span", { className: "hint" }, number ? "" : "The image could not be read.");
  image.pictures ??= byId(`pictures-${image.index}`).textContent.split(" ");
  return make("img", { alt: "", src: `data:image/jpeg;base64,${image.pictures[number]}` });
}

function drawBoxes(canvas, image, side) {
  const scale = side / Math.max(...image.size);
  [canvas.width, canvas.height] = image.size.map((length) => Math.max(Math.round(length * scale), 1));
  const pen = Object.assign(canvas.getContext("2d"), { lineWidth: 1 + side / 900 });
  for (const each of image.detections.filter(isShown).reverse()) {
    const [left, top, right, bottom] = each.box.map((value) => value * scale);
    const path = new Path2D();
    path.rect(left, top, right - left, bottom - top);
    if (review.rejected.has(each.id)) path.addPath(new Path2D(`M${left} ${top}L${right} ${bottom}M${right} ${top}L${left} ${bottom}`));
    pen.strokeStyle = review.rejected.has(each.id) ? REJECTED : colour(each.kind);
    pen.stroke(path);
  }
}

function scene(image, side) {
  const canvas = make("canvas");
  if (image.size) drawBoxes(canvas, image, side);
  return make("div", { className: "scene" }, picture(image, 0), canvas);
}

// The smallest box under the pointer. The picture is centred in its element.
function boxAt(event, image) {
  const area = event.currentTarget.getBoundingClientRect();
  const scale = Math.min(area.width / image.size[0], area.height / image.size[1]);
  const x = (event.clientX - area.left - area.width / 2) / scale + image.size[0] / 2;
  const y = (event.clientY - area.top - area.height / 2) / scale + image.size[1] / 2;
  const slack = 2 / scale;
  const size = ({ box }) => (box[2] - box[0]) * (box[3] - box[1]);
  const isUnder = ({ box }) => box[0] - slack <= x && x <= box[2] + slack && box[1] - slack <= y && y <= box[3] + slack;
  return image.detections.filter((each) => isShown(each) && isUnder(each)).sort((a, b) => size(a) - size(b))[0];
}

function crop(each, onChange) {
  const sides = [each.box[2] - each.box[0], each.box[3] - each.box[1]];
  const whole = Math.max(Math.max(...sides) * data.crop.context, data.crop.least);
  const outline = make("i");
  outline.style.inset = sides.reverse().map((side) => `${50 - (50 * side) / whole}%`).join(" ");
  outline.style.setProperty("--colour", colour(each.kind));
  const button = make(
    "button",
    { className: "crop", title: nameOf(each.image), ariaPressed: review.rejected.has(each.id) },
    make("div", {}, picture(each.image, each.number + 1), outline),
    make("span", {}, `${each.score.toFixed(2)} ${data.classes[each.kind]}`),
  );
  button.onclick = () => {
    toggle(review.rejected, each.id);
    button.ariaPressed = review.rejected.has(each.id);
    showTotals();
    onChange?.();
  };
  return button;
}

function stepper(index, count, text, go) {
  const button = (label, to) => make("button", { disabled: to < 0 || to >= count, onclick: () => go(to) }, label);
  return [button("Previous", index - 1), make("span", {}, text), button("Next", index + 1)];
}

// The items of the view's page, shown by `show`, between two lines with which to turn it.
function paged(items, hint, show) {
  const size = PAGE[place.view], count = Math.ceil(items.length / size);
  const page = Math.max(Math.min(place.pages[place.view] ?? 0, count - 1), 0);
  const turn = (to) => go({ pages: { ...place.pages, [place.view]: to } });
  const line = (text) => make(
    "div", { className: "line" },
    ...(count > 1 ? stepper(page, count, `Page ${page + 1} of ${count}`, turn) : []),
    make("span", { className: "hint" }, text),
  );
  return [line(hint), show(items.slice(page * size, (page + 1) * size)), line("")];
}

// Views

const openImage = (index) => go({ view: "image", image: index, pages: { ...place.pages, image: 0 } });

const views = {
  images: () => paged(data.images, "Click an image to check it.", (images) => make(
    "div", { className: "cards" },
    ...images.map((image) => make(
      "button", { className: "card", onclick: () => openImage(image.index) },
      scene(image, 640), make("span", {}, nameOf(image)), make("span", { className: "hint" }, countsText(image)),
    )),
  )),

  crops: () => paged(leastSureFirst.filter(isShown), "The least sure come first. Click one to reject it, or to take it back.",
    (listed) => make("div", { className: "sheet" }, ...listed.map((each) => crop(each)))),

  counts() {
    const [titles, ...rows] = countTable();
    const columns = [...titles.keys()].filter((column) => rows.some((row) => row[column] !== null));
    const line = (image) => make("tr", {}, ...columns.map((column) => make(
      "td", {}, column ? String(rows[image.index][column] ?? "") : make("button", { onclick: () => openImage(image.index) }, image.name),
    )));
    const head = make("tr", {}, ...columns.map((column) => make("th", {}, titles[column])));
    return paged(data.images, "", (images) => make("table", {}, head, ...images.map(line)));
  },

  image() {
    const image = data.images[place.image], side = 1600;
    const large = scene(image, side), counted = make("span", {}, countsText(image));
    large.onclick = (event) => {
      const each = image.size && boxAt(event, image);
      if (each) toggle(review.rejected, each.id);
      if (each) render();
    };
    const redraw = () => {
      counted.textContent = countsText(image);
      if (image.size) drawBoxes(large.lastChild, image, side);
    };
    const steps = stepper(image.index, data.images.length, `${image.index + 1} of ${data.images.length}`, openImage);
    return [
      make("div", { className: "line" }, ...steps, make("h2", {}, nameOf(image)), counted),
      large,
      ...paged(image.detections.filter(isShown).reverse(), "Click a box or a crop to reject it, or to take it back.",
        (listed) => make("div", { className: "sheet" }, ...listed.map((each) => crop(each, redraw)))),
    ];
  },
};

function showTotals() {
  const totals = tally(detections, (each) => each.score >= review.threshold && !review.rejected.has(each.id));
  const counted = totals.reduce((sum, count, kind) => sum + count * !review.hidden.has(kind), 0);
  const images = plural(data.images.length, "image");
  byId("summary").textContent = `${plural(counted, "object")} in ${images}; ${review.rejected.size} rejected`;
  byId("threshold-value").value = review.threshold.toFixed(2);
  byId("classes").querySelectorAll("b").forEach((element, kind) => (element.textContent = totals[kind].toLocaleString("en")));
}

function render() {
  showTotals();
  for (const name of ["images", "crops", "counts"]) byId(`show-${name}`).ariaCurrent = name === place.view;
  document.querySelector("main").replaceChildren(...views[place.view]());
}

function go(changes) {
  Object.assign(place, changes);
  render();
  scrollTo(0, 0);
}

function start() {
  recall();
  document.title = byId("title").textContent = data.title;
  Object.assign(byId("threshold"), { min: lowest, max: highest, value: review.threshold }).oninput = (event) => {
    review.threshold = Number(event.target.value);
    remember();
    render();
  };
  data.classes.forEach((name, kind) => {
    const onchange = () => (toggle(review.hidden, kind), render());
    const label = make("label", {}, make("input", { type: "checkbox", checked: !review.hidden.has(kind), onchange }), ` ${name} `, make("b"));
    label.style.setProperty("--colour", colour(kind));
    byId("classes").append(label);
  });
  byId("every-class").hidden = data.classes.length < 3;
  byId("every-class").onclick = () => {
    review.hidden = new Set(review.hidden.size ? [] : data.classes.keys());
    byId("classes").querySelectorAll("input").forEach((box) => (box.checked = !review.hidden.size));
    remember();
    render();
  };
  for (const view of ["images", "crops", "counts"]) byId(`show-${view}`).onclick = () => go({ view });
  byId("save-counts").onclick = () => save("counts.csv", asCsv(countTable()));
  byId("save-points").onclick = () => save("counts.geojson", asPoints(countTable()));
  byId("save-labels").onclick = () => save("labels.csv", asCsv(labelTable()));
  document.onkeydown = (event) => {
    const index = place.image + { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (place.view === "image" && event.target.type !== "range" && !event.altKey && data.images[index]) openImage(index);
  };
  render();
}

start();
