// The list of images and the controls. Only the rows in sight exist, and only the open image is
// loaded, so the number of images hardly matters.

const ROW_HEIGHT = 64;
const state = { found: [], image: null, scene: null, rows: new Map() };
data.marked = images.some((image) => image.recalled);

function drawList() {
  const list = byId("list");
  const first = Math.max(0, Math.floor(list.scrollTop / ROW_HEIGHT) - 2);
  const inSight = state.found.slice(first, first + Math.ceil(innerHeight / ROW_HEIGHT) + 4);
  const rows = new Map(inSight.map((image) => [image, state.rows.get(image) ?? listRow(image)]));
  list.removeAttribute("aria-activedescendant");
  inSight.forEach((image, at) => {
    const place = first + at;
    const row = filled(rows.get(image), {
      id: `image-${place}`,
      style: `top: ${place * ROW_HEIGHT}px; height: ${ROW_HEIGHT}px`,
      "aria-selected": image === state.image,
      "aria-posinset": place + 1,
      "aria-setsize": state.found.length,
    }, []);
    const { phrase } = bestPhrase(image);
    row.querySelector("small").textContent = phrase?.map((word) => data.words[word]).join(" ") ?? "";
    if (image === state.image) list.setAttribute("aria-activedescendant", row.id);
  });
  state.rows = rows;
  byId("rows").replaceChildren(...rows.values());
}

function listRow(image) {
  const row = html("div", { class: "row", role: "option", title: image.title },
    image.hasPhoto ? html("img", { src: fileUrl(image.name, ".jpg"), alt: "", decoding: "async" }) : html("i"),
    html("div", {}, html("span", {}, image.title.replace(/.*[/\\](?=.)/, "")), html("small")),
    image.recalled && html("em", { title: "True triplets hit" }, image.recalled.join("/")));
  row.addEventListener("click", () => openImage(image));
  return row;
}

function showMessage(text) {
  byId("message").textContent = text;
  byId("message").hidden = !text;
  byId("viewer").hidden = Boolean(text);
}

function openImage(image) {
  const changed = image !== state.image;
  state.image = image;
  const list = byId("list");
  const place = state.found.indexOf(image);
  const top = Math.max(0, place) * ROW_HEIGHT;
  list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ROW_HEIGHT - list.clientHeight));
  byId("previous").ariaDisabled = place <= 0;
  byId("next").ariaDisabled = place >= state.found.length - 1;
  drawList();
  drawSliders();
  if (!image) return showMessage("No image matches.");
  if (!changed || state.scene?.name === image.name) return redraw();
  // A page opened from disk may not fetch files, but it may run them.
  const script = html("script", { src: fileUrl(image.name, ".js") });
  script.onload = () => script.remove();
  script.onerror = () => {
    script.remove();
    if (image === state.image) showMessage(`Cannot read index_files/${image.name}.js. Keep index.html in its folder.`);
  };
  document.head.append(script);
}

// Each image's file calls this.
function receive(scene) {
  if (scene.name !== state.image?.name) return;
  state.scene = scene;
  redraw();
  history.replaceState(null, "", `#${encodeURIComponent(scene.name)}`);
}

function redraw() {
  if (!state.image || state.scene?.name !== state.image.name) return;
  showMessage("");
  showScene(state.image, state.scene);
}

function step(by) {
  const place = state.found.indexOf(state.image) + by;
  openImage(state.found[Math.max(0, Math.min(place, state.found.length - 1))]);
}

function refresh(wanted = state.image) {
  const { found, heldBack } = findImages();
  const direction = Number(byId("order").value);
  // Images with nothing to recall go last either way; among equals, the larger come first.
  const cost = ({ recalled }) => (recalled?.[1] ? (direction * recalled[0]) / recalled[1] : 2);
  const size = ({ recalled }) => recalled?.[1] ?? 0;
  state.found = direction ? found.sort((a, b) => cost(a) - cost(b) || size(b) - size(a)) : found;
  const all = counted(images.length, "image");
  byId("found").replaceChildren(
    controls.query ? `${found.length.toLocaleString("en")} of ${all}` : all,
    html("small", {}, heldBack ? `${heldBack.toLocaleString("en")} under the slider` : ""));
  byId("rows").style.height = `${found.length * ROW_HEIGHT}px`;
  openImage(found.includes(wanted) ? wanted : found[0]);
}

function search(text) {
  byId("search").value = text;
  setQuery(text);
  document.querySelector("main").scrollTop = 0;
  refresh();
}

// Scores crowd near zero, so a slider's travel is the square root of the score.
const sliders = [["relations", "relation-slider"], ["objects", "object-slider"]].map(([kind, id]) => {
  const input = byId(id);
  const { low, high, scored } = scoreRange(kind);
  input.parentElement.hidden = !scored;
  input.addEventListener("input", () => {
    controls.least[kind] = low + (high - low) * input.value ** 2;
    refresh();
  });
  return { kind, input, low, high };
});

function drawSliders() {
  for (const { kind, input, low, high } of sliders) {
    const least = controls.least[kind];
    const score = least ?? state.image?.[kind][0] ?? high;
    input.value = Math.sqrt((score - low) / (high - low));
    input.ariaValueText = input.nextElementSibling.value = least === null ? "auto" : `≥ ${scoreText(least)}`;
  }
  byId("reset").hidden = sliders.every(({ input }) => input.parentElement.hidden);
  byId("reset").ariaDisabled = sliders.every(({ kind }) => controls.least[kind] === null);
}

function drawLegend() {
  byId("legend").hidden = byId("order").hidden = !data.marked;
  byId("legend").append(...Object.entries(SIGNS).map(([mark, sign]) => {
    const button = html("button", { class: mark, "aria-pressed": true, title: `Show or hide: ${mark}` }, `${sign} ${mark}`);
    button.addEventListener("click", () => {
      if (!controls.hiddenMarks.delete(mark)) controls.hiddenMarks.add(mark);
      button.ariaPressed = !controls.hiddenMarks.has(mark);
      refresh();
    });
    return button;
  }));
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const steps = { ArrowLeft: -1, ArrowRight: 1 };
  if (event.target.matches("#list")) {
    Object.assign(steps, { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity });
  }
  if (event.key === "Escape") {
    view.pinned = null;
    search("");
  } else if (event.key === "Enter" && event.target.matches("#search")) byId("list").focus();
  else if (event.target.matches("input, select, #scroller")) return;
  else if (event.key === "/") byId("search").select();
  else if (event.key in steps) step(steps[event.key]);
  else return;
  event.preventDefault();
}

const linkedImage = () => images.find(({ name }) => `#${encodeURIComponent(name)}` === location.hash);

byId("search").addEventListener("input", (event) => search(event.target.value));
byId("order").addEventListener("change", () => refresh(null));
byId("list").addEventListener("scroll", drawList);
byId("previous").addEventListener("click", () => step(-1));
byId("next").addEventListener("click", () => step(1));
byId("reset").addEventListener("click", () => {
  controls.least = { objects: null, relations: null };
  refresh();
});
addEventListener("keydown", onKey);
addEventListener("resize", () => refresh());
addEventListener("hashchange", () => refresh(linkedImage()));
watchViewer();
drawLegend();
showReports(search);
refresh(linkedImage());
