// All that comes from the server is set as text, never as markup.

const REFRESH_MS = 2000;
const ACTIONS = { pause: "PUT", resume: "PUT", restart: "POST" };
const number = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const main = document.querySelector("main");
const trouble = document.querySelector("#trouble");
const cards = new Map();
let refusal = "";

async function call(path, method = "GET") {
  // The page's own address may hold credentials, which `fetch` refuses.
  const response = await fetch(location.origin + path, { method });
  if (!response.ok) throw new Error((await response.json()).message);
  return response;
}

function newCard({ connector, task }) {
  const card = document.querySelector("template").content.firstElementChild.cloneNode(true);
  for (const button of card.querySelectorAll("button")) {
    const { action } = button.dataset;
    const route = action === "restart" ? `tasks/${task}/restart` : action;
    button.addEventListener("click", async () => {
      const path = `/connectors/${encodeURIComponent(connector)}/${route}`;
      refusal = await call(path, ACTIONS[action]).then(
        () => "",
        (error) => `Cannot ${action} ${connector}: ${error.message}`,
      );
      await refresh();
    });
  }
  return card;
}

// Text that has not changed is left alone, so that it can be selected.
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function chart(figure, samples, name) {
  const values = samples.map((sample) => sample[name]);
  const [most, start] = [Math.max(0, ...values), samples[0]?.at];
  const span = samples.at(-1)?.at - start || 1;
  const point = (sample) => `${((sample.at - start) / span) * 100},${30 - (sample[name] / (most || 1)) * 28}`;
  figure.querySelector("polyline").setAttribute("points", samples.map(point).join(" "));
  setText(figure.querySelector("b"), number.format(values.at(-1) ?? 0));
  const seconds = Math.round(span / 1000);
  setText(figure.querySelector("small"), values.length > 1 ? `peak ${number.format(most)} in ${seconds} s` : "");
}

function list(element, rows) {
  const cell = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
  const shown = rows.length > 0 ? rows : [["None", ""]];
  element.replaceChildren(...shown.flatMap(([term, value]) => [cell("dt", term), cell("dd", value)]));
}

function stepRow({ name, events, seconds }) {
  return [name, events > 0 ? `${number.format((seconds * 1e6) / events)} µs an event` : "no events"];
}

function snapshotRow({ table, rows, expected_rows: expected, done }) {
  const share = Math.min(99, Math.floor((rows * 100) / (expected || 1)));
  return [table, `${rows.toLocaleString("en")} rows, ${done ? "done" : `${share}%`}`];
}

function fill(card, { connector, task, target, report, samples }, hasSiblings) {
  const part = (selector) => card.querySelector(selector);
  const isStalled = report.state === "RUNNING" && report.figures.stall;
  card.dataset.state = isStalled ? "STALLED" : report.state;
  setText(part("h2"), hasSiblings ? `${connector}, task ${task}` : connector);
  setText(part(".state"), card.dataset.state);
  setText(part(".worker"), report.worker_id && `on ${report.worker_id}`);
  setText(part(".error"), report.trace ?? report.figures.stall ?? "");
  setText(part(".columns"), report.detail?.tables.join("\n") || "No table has been bound yet.");
  part("[data-action=pause]").hidden = target !== "RUNNING";
  part("[data-action=restart]").hidden = target !== "RUNNING";
  part("[data-action=resume]").hidden = target === "RUNNING";
  chart(part(".rate"), samples, "rate");
  chart(part(".lag"), samples, "lag");
  list(part(".steps dl"), report.figures.steps.map(stepRow));
  list(part(".snapshots dl"), report.figures.snapshots.map(snapshotRow));
}

function show(tasks) {
  const idOf = ({ connector, task }) => `${connector}/${task}`;
  const ids = tasks.map(idOf);
  for (const id of [...cards.keys()].filter((id) => !ids.includes(id))) {
    cards.get(id).remove();
    cards.delete(id);
  }
  tasks.forEach((entry, index) => {
    const id = idOf(entry);
    if (!cards.has(id)) cards.set(id, main.insertBefore(newCard(entry), main.children[index] ?? null));
    fill(cards.get(id), entry, entry.task > 0 || ids.includes(idOf({ ...entry, task: 1 })));
  });
  const counts = Map.groupBy(cards.values(), (card) => card.dataset.state.toLowerCase());
  const summary = [...counts].map(([state, all]) => `${all.length} ${state}`).join(", ");
  setText(document.querySelector("#summary"), summary || "No pipelines yet. POST one to /connectors.");
}

async function refresh() {
  let message = refusal;
  try {
    show(await (await call("/ui/tasks")).json());
  } catch (error) {
    message = `The worker does not answer, so this may be out of date: ${error.message}`;
  }
  setText(trouble, message);
  trouble.hidden = !message;
}

for (;;) {
  await refresh();
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
}
