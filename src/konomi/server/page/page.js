// Items' names are other people's text, so they only ever become text nodes.
const $ = (id) => document.getElementById(id);
const picks = new Map(); // id -> { name, rating }, oldest first
const latest = {}; // per path, the request whose answer is still wanted
let key = "";
let info;
let found = [];

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Resolves to nothing if the request failed, or a later one has overtaken it.
async function ask(path, { query = {}, body } = {}) {
  const mine = (latest[path] = {});
  try {
    const response = await fetch(`${path}?${new URLSearchParams(query)}`, {
      method: body ? "POST" : "GET",
      headers: { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) },
      body: body && JSON.stringify(body),
    });
    // Ids stay text: a JavaScript number would round a long one.
    const keepId = (name, value, raw) => (name === "item_id" && typeof value === "number" ? raw?.source ?? `${value}` : value);
    const answer = JSON.parse(await response.text(), keepId);
    if (latest[path] !== mine) return;
    $("unlock").hidden = response.status !== 401;
    if (response.status === 401) return complain(key && "That key was refused.");
    complain(!response.ok && answer.detail);
    return response.ok ? answer : undefined;
  } catch {
    complain("The server did not answer.");
  }
}

function complain(message) {
  Object.assign($("problem"), { hidden: !message, textContent: message || "" });
}

function row(item) {
  const name = item.name ?? item.item_id;
  const words = element("span", {}, element("span", { className: "name" }, name));
  if (item.reason && picks.size) words.append(element("span", { className: "reason" }, item.reason));
  const onclick = () => change(() => picks.set(item.item_id, { name, rating: info.scale?.[1] }));
  return element("li", {}, element("button", { className: "item", disabled: picks.has(item.item_id), onclick }, words));
}

function chip([id, pick]) {
  const remove = element("button", { ariaLabel: `Remove ${pick.name}`, onclick: () => change(() => picks.delete(id)) }, "×");
  return element("li", {}, element("span", {}, pick.name), ...(info.scale ? [ratings(pick)] : []), remove);
}

function ratings(pick) {
  const [low, high] = info.scale;
  const whole = Number.isInteger(high) && high - low >= 2 && high - low <= 10;
  const step = whole ? 1 : (high - low) / 4;
  const values = step ? Array.from({ length: whole ? Math.floor(high - low) + 1 : 5 }, (_, at) => high - at * step) : [high];
  const options = values.map((value) => element("option", { value, selected: value === pick.rating }, `${+value.toPrecision(3)} ★`));
  const onchange = (event) => {
    pick.rating = Number(event.target.value);
    recommend();
  };
  return element("select", { ariaLabel: `Rating of ${pick.name}`, onchange }, ...options);
}

function change(edit) {
  edit();
  $("picks").replaceChildren(...[...picks].map(chip));
  $("found").replaceChildren(...found.map(row));
  $("none").hidden = picks.size > 0;
  $("clear").hidden = !picks.size;
  recommend();
}

async function recommend() {
  const history = [...picks].map(([item_id, { rating }]) => ({ item_id, rating }));
  const answer = await ask("recommend", { body: { history, explain: true } });
  if (!answer) return;
  $("title").textContent = answer.source === "model" ? "Recommended for you" : "Popular with everyone";
  $("list").replaceChildren(...answer.items.map(row));
}

async function search() {
  const answer = await ask("items", { query: { q: $("search").value, k: 16 } });
  if (!answer) return;
  found = answer.items;
  $("found").replaceChildren(...found.map(row));
  $("nothing").hidden = found.length > 0;
}

async function start() {
  info = await ask("info");
  if (!info) return;
  const sizes = [`${info.rows.toLocaleString()} ${info.kind}`, `${info.users.toLocaleString()} users`, `${info.items.toLocaleString()} items`];
  $("about").textContent = [info.model, ...sizes].join(" · ");
  document.querySelector("main").hidden = false;
  await Promise.all([search(), recommend()]);
}

$("search").oninput = search;
$("clear").onclick = () => change(() => picks.clear());
$("unlock").onsubmit = (event) => {
  event.preventDefault();
  key = $("key").value.trim();
  start();
};
start();
