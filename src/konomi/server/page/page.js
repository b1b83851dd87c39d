// Items' names are other people's text, so they only ever become text nodes.
const $ = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const POLL = 3000; // milliseconds between looks for a new model
const LONGEST_SEARCH = 200;
const COMPARISONS = { is: "is", ne: "is not", lt: "<", le: "≤", gt: ">", ge: "≥" };
const ITEM_LISTS = ["visitor", "cart", "item", "exclude"];

// All that was chosen on the page. It lasts as long as the tab; the key only until a reload.
const state = {
  model: {}, // what /info said of the model under which it was chosen
  view: "visitor",
  user: "",
  // Lists of { item_id, name, rating }, oldest first. `item` holds at most one.
  visitor: [],
  cart: [],
  item: [],
  exclude: [],
  where: [], // { attribute, comparison, wanted }
  caps: [], // { attribute, most }
  by: "model",
  diversity: "",
  repeats: "",
  ...JSON.parse(sessionStorage.getItem("konomi")),
};
let key = "";
let attributes = new Map(); // name -> "number", "date" or "text"
let found = [];
let unreachable = false;
const turns = { list: 0, search: 0 }; // only the latest request's answer is wanted

// Requests

async function ask(path, { query = {}, body } = {}) {
  const headers = { "Content-Type": "application/json" };
  // A header holds bytes, and the server compares them with its key in UTF-8.
  if (key) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`;
  // Ids stay text: a JavaScript number would round a long one.
  const keepId = (name, value, raw) => (name === "item_id" && typeof value === "number" ? raw?.source ?? `${value}` : value);
  let response, answer;
  try {
    const options = { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body) };
    response = await fetch(`${path}?${new URLSearchParams(query)}`, options);
    answer = JSON.parse(await response.text(), keepId);
  } catch {
    throw Object.assign(new Error("The server did not answer."), { status: 503 });
  }
  if (!response.ok) throw Object.assign(new Error(answer.detail), { status: response.status });
  return answer;
}

// The request for the list on screen, or if there is not yet enough to ask with, what is missing.
function request() {
  const { view, user } = state;
  if (view === "item") {
    if (!state.item.length) return { missing: "Pick an item to see its page." };
    return { path: "similar", body: { item: state.item[0].item_id, by: state.by, ...rules() } };
  }
  let subject = { user };
  if (view === "visitor") {
    subject = { history: state.visitor.map(({ item_id, rating }) => (rating === undefined ? item_id : { item_id, rating })) };
  } else if (view === "cart") {
    if (!state.cart.length) return { missing: "Put an item in the cart." };
    subject = { user: user || undefined, cart: state.cart.map((each) => each.item_id) };
  } else if (!user) {
    return { missing: "Look up a user." };
  }
  const repeats = view === "reorders" ? "only" : state.repeats || undefined;
  return { path: "recommend", body: { ...subject, repeats, ...rules(), explain: true } };
}

function rules() {
  const given = {};
  if (state.where.length) {
    const byAttribute = [...Map.groupBy(state.where, (each) => each.attribute)];
    given.where = Object.fromEntries(byAttribute.map(([attribute, conditions]) => [attribute, demand(conditions)]));
  }
  if (state.caps.length) given.max_per = Object.fromEntries(state.caps.map((each) => [each.attribute, each.most]));
  if (state.exclude.length) given.exclude = state.exclude.map((each) => each.item_id);
  if (state.diversity) given.diversity = Number(state.diversity);
  return given;
}

// One attribute's conditions, which are either all values to allow or all comparisons.
function demand(conditions) {
  if (conditions[0].comparison === "is") return conditions.map((each) => each.wanted);
  return Object.fromEntries(conditions.map((each) => [each.comparison, each.wanted]));
}

// For a POSIX shell. The key is left to the shell's own variable.
function curl({ path, body }) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const spelled = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const json = JSON.stringify(body).replace(/[\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, spelled); // a terminal obeys these
  const words = ["curl", quoted(new URL(path, location.origin + location.pathname).href)];
  if (key) words.push('-H "Authorization: Bearer $KONOMI_API_KEY"');
  return [...words, "-H 'Content-Type: application/json' -d", quoted(json)].join(" ");
}

// Following the model

const identity = ({ age_seconds, attributes, ...lasting }) => lasting;
const isNew = (info) => JSON.stringify(identity(info)) !== JSON.stringify(state.model);

async function follow() {
  const info = await ask("info");
  const first = $("about").textContent === "";
  const before = JSON.stringify([...attributes]);
  attributes = new Map(Object.entries(info.attributes));
  if (first || JSON.stringify([...attributes]) !== before) offerAttributes(); // which empties a half-typed rule
  const changed = isNew(info);
  if (changed) await adopt(info);
  const sizes = [count(info.users, "user"), count(info.items, "item")];
  const trained = info.trained_at ? [`trained ${new Date(info.trained_at).toLocaleString()}`] : [];
  $("about").textContent = [info.model, ...sizes, ...trained].join(" · ");
  if (first || changed) {
    remember();
    search();
  }
}

// Keep only the choices that mean the same under the new model: an id may now be another item's.
async function adopt(info) {
  const same = async ({ item_id, name }) => {
    const [now] = (await ask("items", { query: { q: item_id.slice(0, LONGEST_SEARCH), k: 1 } })).items;
    return now?.item_id === item_id && now.name === name;
  };
  const items = ITEM_LISTS.flatMap((list) => state[list]);
  const verdicts = await Promise.all(items.map(same));
  if (!isNew(info)) return; // another request got here first
  const lostItems = items.filter((_, at) => !verdicts[at]);
  const lostRules = [...state.where, ...state.caps].filter((rule) => !attributes.has(rule.attribute));
  drop(...lostItems, ...lostRules);
  if (!info.uses_ratings || `${info.scale}` !== `${state.model.scale}`) state.visitor.forEach((pick) => delete pick.rating);
  if (state.model.spec) {
    const lost = new Set([...lostItems.map(label), ...lostRules.map((rule) => `the rule on ${rule.attribute}`)]);
    const dropped = lost.size ? ` These are not in it, and were dropped: ${[...lost].join("; ")}.` : "";
    $("news").textContent = `The server has a new model.${dropped}`;
  }
  state.model = identity(info);
  found = [];
  $("list").replaceChildren();
}

async function watch() {
  if (!document.hidden && $("unlock").hidden) {
    const info = await ask("info").catch(() => null);
    if (!info || unreachable || isNew(info)) await refresh();
  }
  setTimeout(watch, POLL);
}

// Drawing

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Replace a list's rows. The keyboard's focus stays at the same place in it, or else goes to the view's tab.
function fill(list, rows) {
  const controls = () => [...list.querySelectorAll("button, select")];
  const at = controls().indexOf(document.activeElement);
  list.replaceChildren(...rows);
  if (at >= 0) (controls()[at] ?? controls().at(-1) ?? document.querySelector("[aria-current=page]")).focus({ preventScroll: true });
}

// The second click of a double click would land on whatever has moved under the pointer.
const button = (properties, edit, ...children) =>
  element("button", { type: "button", ...properties, onclick: (event) => event.detail < 2 && change(edit) }, ...children);

const label = (item) => item.name ?? item.item_id;
const count = (n, noun) => `${n.toLocaleString()} ${noun}${n === 1 ? "" : "s"}`;

function named(item, ...details) {
  const words = element("span", {}, element("span", { className: "name" }, label(item)));
  if (item.name) words.append(" ", element("span", { className: "id" }, item.item_id));
  if (details.some(Boolean)) words.append(element("span", { className: "reason" }, details.filter(Boolean).join(" · ")));
  return words;
}

// Pressed, it joins or leaves the visitor's likes or the cart. In the other views it opens the item's page.
function itemButton(item, ...details) {
  const { item_id, name } = item;
  if (!["visitor", "cart"].includes(state.view)) {
    const open = () => Object.assign(state, { view: "item", item: [{ item_id, name }] });
    return button({ className: "item" }, open, named(item, ...details));
  }
  const view = state.view;
  const picked = () => state[view].find((each) => each.item_id === item_id);
  const toggle = () => (picked() ? drop(picked()) : state[view].push({ item_id, name }));
  return button({ className: "item", ariaPressed: Boolean(picked()) }, toggle, named(item, ...details));
}

function chip(choice, words, ...parts) {
  return element("li", {}, ...parts, button({ ariaLabel: `Remove ${words}` }, () => drop(choice), "×"));
}

function stars(pick) {
  const { liked, scale: [low, high] } = state.model;
  const span = high - low;
  const steps = span >= 2 && span <= 10 && Number.isInteger(2 * span) ? Math.floor(span <= 5 ? 2 * span : span) : 4;
  const marks = Array.from({ length: steps + 1 }, (_, at) => high - (at * span) / steps);
  const options = [...new Set([liked, ...marks])]
    .sort((a, b) => b - a)
    .map((value) => new Option(`${+value.toPrecision(3)} ★`, value, false, value === (pick.rating ?? liked)));
  const onchange = (event) => change(() => (pick.rating = Number(event.target.value)));
  return element("select", { ariaLabel: `Rating of ${label(pick)}`, onchange }, ...options);
}

function offerAttributes() {
  for (const form of [$("where"), $("cap")]) {
    form.elements.attribute.replaceChildren(...[...attributes.keys()].map((name) => new Option(name, name)));
  }
  $("by-attribute").hidden = !attributes.size;
  $("no-attributes").hidden = attributes.size > 0;
  offerComparisons();
}

function offerComparisons() {
  const { attribute, comparison, wanted } = $("where").elements;
  const kind = attributes.get(attribute.value) ?? "text";
  const offered = kind === "text" ? ["is", "ne"] : Object.keys(COMPARISONS);
  comparison.replaceChildren(...offered.map((each) => new Option(COMPARISONS[each], each)));
  Object.assign(wanted, { value: "", type: kind, step: "any" });
}

function showChoices() {
  const { view } = state;
  for (const tab of all("nav button")) tab.ariaCurrent = tab.value === view ? "page" : null;
  for (const part of all("[data-views]")) part.hidden = !part.dataset.views.split(" ").includes(view);
  fill($("found"), found.map((item) => element("li", {}, itemButton(item))));

  const picks = view === "cart" ? state.cart : state.visitor;
  const rated = view === "visitor" && state.model.uses_ratings;
  fill($("picks"), picks.map((pick) => chip(pick, label(pick), named(pick), ...(rated ? [stars(pick)] : []))));
  $("none").hidden = picks.length > 0;

  const kept = [
    ...state.where.map((rule) => [rule, `${rule.attribute} ${COMPARISONS[rule.comparison]} ${rule.wanted}`]),
    ...state.caps.map((rule) => [rule, `at most ${rule.most} per ${rule.attribute}`]),
    ...state.exclude.map((item) => [item, `never ${label(item)}`]),
  ];
  fill($("kept"), kept.map(([rule, words]) => chip(rule, words, words)));
  const inForce = kept.length + [state.diversity, state.repeats].filter(Boolean).length;
  $("ruled").textContent = inForce ? `${inForce} set` : "none";
}

function title(answer) {
  const { view, user } = state;
  if (view === "item") return `${state.by === "together" ? "Goes with" : "Like"} ${label(state.item[0])}`;
  if (view === "reorders") return `Reorders for ${user}`;
  if (view === "visitor" && !state.visitor.length) return "A stranger's home page";
  if (answer.source === "fallback" && answer.items.length) return "Popular with everyone";
  if (view === "cart") return user ? `Goes with the cart, for ${user}` : "Goes with the cart";
  if (!state.model.personal) return "The same for everyone";
  return view === "user" ? `Recommended for ${user}` : "Recommended for this visitor";
}

function showList(heading, answer) {
  const remarks = [...(answer.remarks ?? [])];
  if (answer.skipped) remarks.push(`The model lacks: ${answer.skipped.join(", ")}.`);
  if (answer.stale) remarks.push("The store is down, so events since training are missing.");
  if (answer.items?.length === 0) remarks.push("There is nothing to list.");
  $("title").textContent = heading;
  $("remarks").textContent = remarks.join(" ");
  const row = (item) => {
    const due = item.due && `due ${item.due.slice(0, 10)}`;
    const hide = () => state.exclude.push({ item_id: item.item_id, name: item.name });
    const hider = button({ className: "quiet", ariaLabel: `Hide ${label(item)}` }, hide, "Hide");
    return element("li", {}, itemButton(item, due, item.reason), hider);
  };
  fill($("list"), (answer.items ?? []).map(row));
}

function showHistory(past) {
  const row = ({ rating, event, timestamp, ...item }) =>
    element("li", {}, itemButton(item, timestamp?.slice(0, 10), event, rating !== undefined && `${+rating.toPrecision(4)} ★`));
  fill($("history"), (past?.items ?? []).map(row));
  if (!past) $("total").textContent = "";
  else if (!past.total) $("total").textContent = "The model knows nothing of this user, and treats them as a stranger.";
  else $("total").textContent = `They have ${count(past.total, "event")}.`;
}

function showFailure(error) {
  const locked = error.status === 401;
  $("unlock").hidden = !locked;
  if (locked) document.querySelector("main").hidden = true;
  $("problem").textContent = locked ? key && "That key was refused." : error.message;
  showList("No list", {});
}

// Changes

async function refresh() {
  const turn = ++turns.list;
  const wait = (waiting) => {
    $("answer").ariaBusy = waiting;
    $("waiting").hidden = !waiting;
  };
  let past, failure;
  wait(true);
  try {
    await follow();
    if (turn !== turns.list) return;
    document.querySelector("main").hidden = false;
    $("unlock").hidden = true;
    const asked = request();
    $("request").hidden = !asked.path;
    if (asked.path) $("curl").textContent = curl(asked);
    if (state.user && !$("lookup").hidden) past = await ask("history", { query: { user: state.user, k: 50 } });
    const answer = asked.path && (await ask(asked.path, asked));
    if (turn !== turns.list) return;
    $("problem").textContent = "";
    showList(asked.missing ?? title(answer), answer ?? {});
  } catch (error) {
    if (turn !== turns.list) return;
    showFailure((failure = error));
  }
  unreachable = failure?.status >= 500;
  if (unreachable) $("request").hidden = true;
  showHistory(past);
  wait(false);
}

async function search() {
  const turn = ++turns.search;
  const answer = await ask("items", { query: { q: $("search").value, k: 14 } }).catch((error) => error);
  if (turn !== turns.search) return;
  found = answer.items ?? [];
  $("nothing").textContent = found.length ? "" : answer.message ?? "No item matches.";
  showChoices();
}

function drop(...choices) {
  for (const list of [...ITEM_LISTS, "where", "caps"]) state[list] = state[list].filter((each) => !choices.includes(each));
}

function remember() {
  sessionStorage.setItem("konomi", JSON.stringify(state));
  showChoices();
}

function change(edit) {
  edit();
  $("news").textContent = "";
  remember();
  refresh();
}

function onSubmit(form, edit) {
  form.onsubmit = (event) => {
    event.preventDefault();
    change(() => edit(form.elements));
  };
}

onSubmit($("unlock"), () => (key = $("key").value.trim()));
onSubmit($("lookup"), () => (state.user = $("user").value.trim()));
onSubmit($("where"), ({ attribute, comparison, wanted }) => {
  const value = wanted.type === "number" ? wanted.valueAsNumber : wanted.value;
  const rule = { attribute: attribute.value, comparison: comparison.value, wanted: value };
  // One attribute takes several values, or one of each comparison. What cannot stand beside the new rule gives way.
  const fits = (other) => (rule.comparison === "is" ? other.comparison === "is" : !["is", rule.comparison].includes(other.comparison));
  state.where = [...state.where.filter((other) => other.attribute !== rule.attribute || fits(other)), rule];
});
onSubmit($("cap"), ({ attribute, most }) => {
  const others = state.caps.filter((other) => other.attribute !== attribute.value);
  state.caps = [...others, { attribute: attribute.value, most: most.valueAsNumber }];
});
for (const name of ["by", "diversity", "repeats"]) {
  $(name).value = state[name];
  $(name).onchange = () => change(() => (state[name] = $(name).value));
}
for (const tab of all("nav button")) tab.onclick = () => change(() => (state.view = tab.value));
$("where").elements.attribute.onchange = offerComparisons;
$("user").value = state.user;
$("search").oninput = search;
$("clear").onclick = () => change(() => (state[state.view] = []));
$("copy").hidden = !navigator.clipboard; // browsers offer it only on HTTPS and localhost
$("copy").onclick = () => navigator.clipboard.writeText($("curl").textContent);
await refresh();
setTimeout(watch, POLL);
