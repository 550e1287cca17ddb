// Pages come from the server, and are fetched again as the run goes on.
const POLL_MILLISECONDS = 1000;
let following = true;
let shownVersion = document.querySelector(".top").dataset.version;

async function fetchElement(address) {
  const response = await fetch(address);
  const text = await response.text();
  if (!response.headers.get("Content-Type").startsWith("text/html")) throw new Error(text);
  const holder = document.createElement("template");
  holder.innerHTML = text;
  return document.adoptNode(holder.content.firstElementChild);
}

async function fetchPage(route) {
  try {
    return await fetchElement(`/page/${route.replace(/^\//, "")}`);
  } catch (error) {
    const page = Object.assign(document.createElement("article"), { className: "empty" });
    page.textContent = error instanceof TypeError ? "The viewer has stopped. Start `envharness view` again." : error.message;
    Object.assign(page.dataset, { title: "Not connected", follows: "" });
    shownVersion = null;
    return page;
  }
}

const imageAddress = (name) => `/image/${name}`;

function finish(page) {
  const older = page.querySelector("[data-go-on]");
  if (older) setTimeout(() => older.isConnected && location.replace(older.href));
}

commands.follow = (button) => (button.ariaPressed = String((following = !following)));

// Runs `change`, which replaces the content of `holder`, and leaves what was open or had the focus as it was.
function keepingPlace(holder, change) {
  const controls = () => [...holder.querySelectorAll("a, button, summary")];
  const focused = controls().indexOf(document.activeElement);
  const open = [...holder.querySelectorAll("details")].map((details) => details.open);
  const scrolled = [...holder.querySelectorAll(".scroll, nav")].map((box) => box.scrollLeft);
  change();
  holder.querySelectorAll("details").forEach((details, position) => (details.open = open[position] ?? details.open));
  holder.querySelectorAll(".scroll, nav").forEach((box, position) => (box.scrollLeft = scrolled[position] ?? 0));
  controls()[focused]?.focus({ preventScroll: true });
}

async function catchUp() {
  const top = document.querySelector(".top");
  const header = await fetchElement("/header");
  const version = header.dataset.version;
  if (!following) return;
  if (version !== top.dataset.version) {
    keepingPlace(top, () => top.replaceChildren(...header.childNodes));
    top.dataset.version = version;
    markSection();
  }
  const busy = () => !getSelection().isCollapsed || document.activeElement.form || main.ariaBusy;
  if (version === shownVersion || !("follows" in main.firstElementChild.dataset) || busy()) return;
  const route = shownRoute;
  const page = await fetchElement(`/page${route}`);
  if (route !== shownRoute || busy()) return;
  keepingPlace(main, () => mount(page, route));
  shownVersion = version;
}

async function follow() {
  const began = performance.now();
  try {
    if (following && !document.hidden) await catchUp();
  } catch {
    Object.assign(document.getElementById("state"), { className: "badge bad", textContent: "not connected" });
    document.querySelector(".top").dataset.version = "";
  }
  // A page that is slow to make is asked for less often, which leaves the processor to the run.
  setTimeout(follow, POLL_MILLISECONDS + 4 * (performance.now() - began));
}

start().then(() => setTimeout(follow, POLL_MILLISECONDS));
