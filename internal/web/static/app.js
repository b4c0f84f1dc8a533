// The server renders all pages. This keeps them current, and sends their buttons and forms, so that what was typed stays in the browser.

const proof = document.querySelector("meta[name=csrf-token]")?.getAttribute("content") ?? "";
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const offline = /** @type {HTMLElement} */ (document.getElementById("offline"));
const notice = /** @type {HTMLElement} */ (document.getElementById("notice"));
const refreshEvery = 2000;
const noAnswer = "The hub does not answer. Try again.";

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** Spells times in the reader's zone. @param {Element} root */
function localize(root) {
  const today = new Date().toDateString();
  for (const time of root.querySelectorAll("time")) {
    const at = new Date(time.dateTime);
    time.title = time.textContent ?? "";
    time.textContent = (at.toDateString() === today ? clock : calendar).format(at);
  }
}

/** @param {Response} response */
async function parse(response) {
  const { body } = new DOMParser().parseFromString(await response.text(), "text/html");
  localize(body);
  return body;
}

/** @param {Node} a @param {Node} b */
function same(a, b) {
  return a.nodeName === b.nodeName && (!(a instanceof Element && b instanceof Element) || a.id === b.id);
}

/** Makes a node like a fresh one, with the least harm to focus and selection. @param {Node} node @param {Node} fresh */
function morph(node, fresh) {
  if (!(node instanceof Element && fresh instanceof Element)) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  if (node.hasAttribute("data-keep") || node.isEqualNode(fresh)) return;
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "aria-busy") node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const ids = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...node.children]) {
    if (child.id && !ids.has(child.id)) child.remove();
  }
  const wanted = [...fresh.childNodes];
  wanted.forEach((child, i) => {
    const old = node.childNodes[i];
    if (old && same(old, child)) morph(old, child);
    else node.insertBefore(child, old ?? null);
  });
  while (node.childNodes.length > wanted.length) node.lastChild?.remove();
}

let refreshes = 0;

async function refresh() {
  const turn = ++refreshes;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(10 * refreshEvery) });
    if (response.redirected) return location.assign(response.url);
    const fresh = (await parse(response)).querySelector("main");
    offline.hidden = fresh !== null && response.status < 500;
    if (fresh && offline.hidden && turn === refreshes) morph(main, fresh);
  } catch {
    offline.hidden = false;
  }
}

async function keepCurrent() {
  if (!document.hidden && main.querySelector("[data-live]")) await refresh();
  setTimeout(keepCurrent, refreshEvery);
}

let noticeTimer = 0;

/** A failure stays until the next action. @param {string} text */
function tell(text, failed = false) {
  clearTimeout(noticeTimer);
  notice.textContent = text;
  notice.className = failed ? "failed" : "";
  if (!failed) noticeTimer = setTimeout(() => notice.replaceChildren(), 4000);
}

/** Runs one request of an element at a time. @param {Element} element @param {() => Promise<void>} work */
async function busy(element, work) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  tell("");
  try {
    await work();
  } catch {
    tell(noAnswer, true);
  }
  element.ariaBusy = null;
}

/** A button names a route of the API. @param {HTMLElement} button */
async function act(button) {
  const { do: route = "", confirm: question, body, table, done = "Done.", then } = button.dataset;
  if (question && !confirm(question)) return;
  const [method = "", path] = route.split(" ");
  const response = await fetch(`/act${path}`, {
    method,
    headers: { "X-CSRF-Token": proof, "Content-Type": "application/json" },
    body: table ? JSON.stringify({ tables: [table] }) : (body ?? null),
  });
  if (!response.ok) {
    const json = response.headers.get("Content-Type")?.includes("json");
    return tell(json ? (await response.json()).detail : (await parse(response)).querySelector(".finding")?.textContent, true);
  }
  if (then) return location.assign(then);
  tell(done);
  await refresh();
}

/** The answer to a form is a page to go to, or a part to show. @param {string} url @param {FormData} data @param {AbortSignal | null} signal */
async function post(url, data, signal = null) {
  const body = new URLSearchParams([...data].map(([name, value]) => [name, String(value)]));
  const response = await fetch(url, { method: "POST", headers: { "X-CSRF-Token": proof }, body, signal });
  const next = response.headers.get("Location");
  if (next === null) return [...(await parse(response)).childNodes];
  if (next === location.pathname) location.replace(next);
  else location.assign(next);
  return null;
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.getAttribute("method") !== "post" || "plain" in form.dataset) return;
  event.preventDefault();
  busy(event.submitter ?? form, async () => {
    const edits = form.dataset.edits;
    const parts = await post(form.getAttribute("action") ?? location.href, new FormData(form, event.submitter));
    const result = form.querySelector(".result");
    if (!parts || !(result instanceof HTMLElement) || edits !== form.dataset.edits) return;
    result.replaceChildren(...parts);
    result.focus({ preventScroll: true });
    result.scrollIntoView({ block: "nearest" });
  });
});

/** Fills the element that a select controls. @param {HTMLSelectElement} select */
async function load(select) {
  const into = document.getElementById(select.getAttribute("aria-controls") ?? "");
  const { name, value } = select;
  if (!into) return;
  into.textContent = value ? "Asking the source…" : "";
  if (!value) return;
  const data = new FormData();
  data.set(name, value);
  const parts = await post(select.dataset.load ?? "", data).catch(() => [noAnswer]);
  if (parts && select.value === value) into.replaceChildren(...parts);
}

/** @param {Element} inner */
function picks(inner) {
  return [...(inner.closest(".picker")?.querySelectorAll("label") ?? [])];
}

/** A review holds only for what was reviewed. @param {Element} input */
function outdate(input) {
  const form = input.closest("form");
  if (!form || input.closest(".result")) return;
  form.dataset.edits = String(Number(form.dataset.edits ?? 0) + 1);
  form.querySelector(".result")?.replaceChildren();
}

document.addEventListener("input", ({ target }) => {
  if (target instanceof HTMLInputElement && "filter" in target.dataset) {
    const text = target.value.toLowerCase();
    for (const label of picks(target)) label.hidden = !label.textContent?.toLowerCase().includes(text);
  } else if (target instanceof Element) {
    outdate(target);
  }
  if (target instanceof HTMLSelectElement && target.dataset.load) load(target);
});

/** @param {HTMLElement} button */
async function copy(button) {
  const code = button.parentElement?.querySelector("code");
  if (!code) return;
  getSelection()?.selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent ?? "");
    tell("Copied.");
  } catch {
    tell("It is selected, for you to copy."); // a page without TLS has no clipboard
  }
}

/** @param {Element | null} but */
function closeMenus(but) {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.contains(but)) menu.removeAttribute("open");
  }
}

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof Element)) return;
  closeMenus(target);
  const button = target.closest("button");
  if (button?.dataset.do) {
    busy(button, () => act(button));
  } else if (button?.dataset.tick) {
    for (const { hidden, control } of picks(button)) {
      if (!hidden && control instanceof HTMLInputElement) control.checked = button.dataset.tick === "on";
    }
    outdate(button);
  } else if (button && "copy" in button.dataset) {
    copy(button);
  }
});

document.addEventListener("focusin", () => closeMenus(document.activeElement));
document.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") return;
  document.activeElement?.closest(".menu")?.querySelector("summary")?.focus();
  closeMenus(null);
  tell("");
});

/** Fills the part of an element that the server would be slow to send with the page. @param {Element} root */
async function complete(root) {
  const into = root.querySelector(":scope > [data-part]");
  if (!(into instanceof HTMLElement)) return;
  into.replaceChildren(...((await post(into.dataset.part ?? "", new FormData()).catch(() => [noAnswer])) ?? []));
}

/** Keeps a query while this tab and session last, also for the form of a view. @param {HTMLTextAreaElement} editor */
function keepDraft(editor) {
  const key = editor.dataset.draft ?? "";
  const keep = () => sessionStorage.setItem(key, editor.value);
  editor.value ||= sessionStorage.getItem(key) ?? "";
  editor.addEventListener("input", keep);
  keep();
}

/** The hub ends a query, at its sources too, when its request is dropped. @param {HTMLFormElement} form */
function runQueries(form) {
  const editor = /** @type {HTMLTextAreaElement} */ (form.querySelector("textarea"));
  const run = /** @type {HTMLElement} */ (form.querySelector(".primary"));
  const cancel = /** @type {HTMLElement} */ (form.querySelector("[type=reset]"));
  const outcome = /** @type {HTMLElement} */ (document.getElementById("outcome"));
  let running = new AbortController();
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    busy(run, async () => {
      running = new AbortController();
      cancel.hidden = false;
      outcome.textContent = "Running…";
      const parts = await post(form.action, new FormData(form), running.signal).catch(() => [running.signal.aborted ? "The query was cancelled." : noAnswer]);
      outcome.replaceChildren(...(parts ?? []));
      if (document.activeElement === cancel) editor.focus();
      cancel.hidden = true;
    });
  });
  form.addEventListener("reset", (event) => {
    event.preventDefault();
    running.abort();
  });
  editor.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    form.requestSubmit();
  });
  main.addEventListener("click", ({ target }) => {
    if (!(target instanceof HTMLElement) || !target.dataset.insert) return;
    editor.setRangeText(`${editor.value ? "" : "SELECT * FROM "}${target.dataset.insert}`, editor.selectionStart, editor.selectionEnd, "end");
    editor.dispatchEvent(new Event("input"));
    editor.focus();
  });
}

document.addEventListener("toggle", ({ target }) => target instanceof HTMLDetailsElement && target.open && complete(target), true);

const queryForm = document.getElementById("query");
if (queryForm instanceof HTMLFormElement) runQueries(queryForm);
for (const tree of document.querySelectorAll(".tree")) complete(tree);
if (!proof) sessionStorage.clear();
for (const editor of document.querySelectorAll("textarea")) {
  if (editor.dataset.draft) keepDraft(editor);
}
localize(main);
for (const select of document.querySelectorAll("select")) {
  if (select.dataset.load && select.value) load(select);
}
setTimeout(keepCurrent, refreshEvery);
