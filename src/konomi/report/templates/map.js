// The item map. Names reach the page only as textContent or as paint on a canvas, so they stay text.
const HUES = ["#3f74d6", "#e07b1a", "#0f8b7d", "#d6455d", "#9560c9", "#8fae25", "#a06a45", "#e57cc5", "#35b6dc", "#d9b310"];
const GREY = "#a3aebd";
const REACH = 20; // pixels from the pointer within which an item counts as pointed at
const shade = (rank) => `hsl(${50 + 2.1 * rank} 65% ${60 - 0.14 * rank}%)`;
const LINE = 14; // pixels that a label needs

// Without case, width or accents, with straight apostrophes, and with katakana for hiragana.
const plain = (text) =>
  text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\u0300-\u036f]/g, "")
    .replace(/[‘’ʼ]/g, "'")
    .replace(/[ぁ-ゖ]/g, (kana) => String.fromCharCode(kana.charCodeAt(0) + 0x60))
    .normalize("NFC");

function setUp(map) {
  const { names, points, colourings } = JSON.parse(map.querySelector("script").textContent);
  const [search, menu, found, legend, tip] = ["input", "select", "output", ".legend", ".tip"].map((each) => map.querySelector(each));
  const canvases = [...map.querySelectorAll("canvas")];
  const items = [...names.keys()];
  const searched = names.map(plain);
  let colouring, group, chosen, size, pointed = -1;

  function colour(item) {
    if (colouring.shades) return colouring.shades[item] === null ? GREY : shade(colouring.shades[item]);
    const groups = colouring.groups[item];
    return HUES[groups.includes(group) ? group : groups[0]] ?? GREY;
  }

  function place(panel, item) {
    const [x, y] = points[panel][item];
    const span = size - 20;
    return [10 + (x * span) / 1000, 10 + ((1000 - y) * span) / 1000];
  }

  function drawPanel(canvas, panel) {
    canvas.width = canvas.height = Math.round(size * devicePixelRatio);
    const pen = canvas.getContext("2d");
    const radius = Math.min(5, Math.max(2.2, size / Math.sqrt(items.length) / 5));
    pen.scale(devicePixelRatio, devicePixelRatio);
    const dot = (item, scale) => {
      pen.beginPath();
      pen.arc(...place(panel, item), radius * scale, 0, 2 * Math.PI);
      pen.fillStyle = colour(item);
      pen.fill();
    };
    pen.globalAlpha = chosen ? 0.13 : 0.8;
    for (const item of items.toReversed()) dot(item, 1);
    pen.globalAlpha = 1;
    for (const item of chosen ?? []) dot(item, 1.3);
    if (chosen?.length <= 12) label(pen, panel);
    if (pointed < 0) return;
    dot(pointed, 1.8);
    pen.strokeStyle = getComputedStyle(map).color;
    pen.lineWidth = 2;
    pen.stroke();
  }

  // Each name takes the free line nearest to its item. It is dark on a white patch, to read on any screen and on paper.
  function label(pen, panel) {
    const free = new Set(Array(Math.floor(size / LINE)).keys());
    pen.font = "12px system-ui, sans-serif";
    for (const item of chosen.slice(0, free.size)) {
      const [x, y] = place(panel, item);
      const off = (line) => Math.abs((line + 0.5) * LINE - y);
      const line = [...free].reduce((best, each) => (off(each) < off(best) ? each : best));
      free.delete(line);
      const name = [...names[item]].slice(0, 24).join("");
      const width = Math.min(pen.measureText(name).width, size / 2 - 16);
      const left = x > size / 2 ? x - 12 - width : x + 12;
      pen.beginPath();
      pen.moveTo(x, y);
      pen.lineTo(x > size / 2 ? left + width : left, (line + 0.5) * LINE);
      pen.strokeStyle = GREY;
      pen.stroke();
      pen.fillStyle = "#fffe";
      pen.fillRect(left - 2, line * LINE, width + 4, LINE);
      pen.fillStyle = "#1d232b";
      pen.fillText(name, left, line * LINE + 11, width);
    }
  }

  function draw() {
    size = canvases[0].clientWidth || 300; // a folded map may have no width, and is still printed
    canvases.forEach(drawPanel);
  }

  function choose() {
    const wanted = plain(search.value.trim());
    const fits = (item) => searched[item].includes(wanted) && (group === null || colouring.groups[item].includes(group));
    chosen = wanted || group !== null ? items.filter(fits) : null;
    found.textContent = `${chosen ? `${chosen.length} of ` : ""}${items.length.toLocaleString("en")} items`;
    legend.querySelectorAll("button").forEach((button, at) => button.setAttribute("aria-pressed", at === group));
    draw();
  }

  function recolour() {
    colouring = colourings[menu.selectedIndex];
    group = null;
    legend.replaceChildren();
    colouring.legend.forEach((label, at) => {
      const key = legend.appendChild(document.createElement(colouring.groups ? "button" : "span"));
      key.className = "key";
      key.textContent = label;
      key.style.setProperty("--hue", colouring.groups ? HUES[at] : shade(50 * at));
      if (colouring.groups) key.addEventListener("click", () => ((group = group === at ? null : at), choose()));
    });
    if (items.some((item) => colour(item) === GREY)) {
      const key = legend.appendChild(document.createElement("span"));
      Object.assign(key, { className: "key", textContent: colouring.groups ? "other" : "none" });
      key.style.setProperty("--hue", GREY);
    }
    choose();
  }

  function point(event, panel) {
    const distance = (item) => {
      const [x, y] = place(panel, item);
      return Math.hypot(x - event.offsetX, y - event.offsetY);
    };
    const nearest = (chosen?.length ? chosen : items).reduce((best, item) => (distance(item) < distance(best) ? item : best));
    show(distance(nearest) <= REACH ? nearest : -1);
    const frame = map.getBoundingClientRect();
    tip.style.left = `${Math.max(0, Math.min(event.clientX - frame.left + 14, frame.width - tip.offsetWidth))}px`;
    tip.style.top = `${event.clientY - frame.top + 16}px`;
  }

  function show(item) {
    if (item === pointed) return;
    pointed = item;
    tip.hidden = item < 0;
    if (item >= 0) tip.textContent = `${names[item]}\n${colouring.name}: ${colouring.texts[item] || "none"}`;
    draw();
  }

  menu.append(...colourings.map((each) => new Option(each.name)));
  menu.addEventListener("change", recolour);
  search.addEventListener("input", choose);
  canvases.forEach((canvas, panel) => {
    for (const kind of ["pointermove", "pointerdown"]) canvas.addEventListener(kind, (event) => point(event, panel));
    canvas.addEventListener("mouseleave", () => show(-1));
  });
  recolour();
  new ResizeObserver(draw).observe(canvases[0]); // which also tells when a folded map is opened
}

document.querySelectorAll(".map").forEach(setUp);
