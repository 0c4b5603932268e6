// Polls this node's status.json, turns its counts into rates, and redraws the page.

import { bar, byId, bytes, colourOf, count, drawChart, html, legend, percent } from "./parts.js";
import { drawRing } from "./ring.js";

const POLL_MS = 500;
const TIMEOUT_MS = 3000;
const HISTORY_POLLS = 240;
const COUNTS = ["get_hits", "get_misses", "cmd_set", "evictions", "refill_bytes_received"];
const TONES = {
  ok: "good", standalone: "good", up: "good",
  forming: "warn", healing: "warn", joining: "warn", leaving: "warn", suspect: "warn", warning: "warn",
  no_quorum: "bad", down: "bad", benched: "bad", error: "bad",
};
const UPGRADES = { mixed: "mixed releases", reversible: "can be rolled back" };
const OBSTACLES = { version: "other version", key: "other key", udp: "UDP blocked" };

const toneOf = (word) => TONES[word] ?? "quiet";
const sum = (list, pick) => list.reduce((total, each) => total + pick(each), 0);
const keysOf = (rates) => rates.get_hits + rates.get_misses + rates.cmd_set;
const hitRatioOf = (counts) => counts.get_hits / (counts.get_hits + counts.get_misses);

const history = [];
let earlier = { nodes: [] };

// Gives each node its `rates` a second, unless it was silent or restarted since the last poll.
function addRates(status) {
  const seconds = (status.clock_ms - earlier.clock_ms) / 1000;
  const known = new Map(earlier.nodes.map((node) => [node.id, node]));
  for (const node of status.nodes) {
    const before = known.get(node.id);
    const rate = (name) => [name, (node.stats?.[name] - before?.stats?.[name]) / seconds];
    const rates = COUNTS.map(rate);
    if (seconds === 0) node.rates = before?.rates;
    else if (rates.every(([, value]) => value >= 0)) node.rates = Object.fromEntries(rates);
  }
  earlier = status;
}

const total = (nodes, part, name) => sum(nodes, (node) => node[part]?.[name] ?? 0);
const totals = (nodes, part) => Object.fromEntries(COUNTS.map((name) => [name, total(nodes, part, name)]));

function setTile(id, value, note) {
  byId(id).textContent = value;
  byId(id).nextElementSibling.textContent = note;
}

function showState(word, tone, advice) {
  document.title = `warmring: ${word}`;
  Object.assign(byId("state"), { textContent: word, className: `pill ${tone}` });
  Object.assign(byId("advice"), { textContent: advice, hidden: !advice, className: tone === "bad" ? tone : "warn" });
}

function showHeader(status) {
  showState(status.state.replace("_", " "), toneOf(status.state), status.advice);
  const cluster = { Leader: status.leader ?? "none", Epoch: status.epoch, Copies: status.copies, Gateways: status.gateways };
  const facts = { "Seen from": status.node, ...(status.state !== "standalone" && cluster), Version: status.version };
  if (status.upgrade) facts.Upgrade = UPGRADES[status.upgrade] ?? status.upgrade;
  const fact = ([name, value]) => html("div", "", html("dt", "", name), html("dd", "", value));
  byId("facts").replaceChildren(...Object.entries(facts).map(fact));
}

function showTraffic(nodes) {
  const rates = totals(nodes, "rates");
  if (nodes.some((node) => node.rates)) history.push(rates);
  if (history.length > HISTORY_POLLS) history.shift();
  setTile("hit-ratio", percent(hitRatioOf(rates)), `${percent(hitRatioOf(totals(nodes, "stats")))} since start`);
  setTile("throughput", count(keysOf(rates)), `${count(rates.get_hits + rates.get_misses)} read, ${count(rates.cmd_set)} stored`);
  drawChart(byId("hit-chart"), history.map(hitRatioOf), 1);
  drawChart(byId("throughput-chart"), history.map(keysOf), Math.max(1, ...history.map(keysOf)));
}

const POOLS = ["persistent", "expiring"];

function poolsBar(nodes) {
  const limit = total(nodes, "stats", "limit_maxbytes");
  return bar(...POOLS.map((pool) => [pool, total(nodes, "stats", `${pool}_bytes`) / limit]));
}

const hasDisk = (nodes) => total(nodes, "stats", "extstore_limit_maxbytes") > 0;

// A bar and its text, or nothing without a disk tier.
function diskUse(nodes) {
  const [used, limit] = ["bytes_used", "limit_maxbytes"].map((name) => total(nodes, "stats", `extstore_${name}`));
  return limit ? [bar(["disk", used / limit]), html("small", "", `disk ${bytes(used)} of ${bytes(limit)}`)] : [];
}

// Nodes count backups too, so their sum is divided by the copies that they hold of each vnode.
function countOnce({ nodes, vnodes }, part, ...names) {
  const held = sum(nodes, (node) => (node.stats ? node.in_sync + node.filling : 0));
  const all = sum(names, (name) => total(nodes, part, name));
  return count(held > vnodes ? (all * vnodes) / held : all);
}

function describeEvictions(status) {
  const evicting = status.nodes.filter((node) => node.rates?.evictions);
  if (!evicting.length) return ["quiet", `${countOnce(status, "stats", "evictions")} evictions`];
  const age = Math.min(...evicting.map((node) => node.stats.evicted_time));
  return ["warn", `evicting ${countOnce(status, "rates", "evictions")}/s, idle\u00a0${age}\u00a0s`];
}

function showMemory(status) {
  const { nodes } = status;
  const of = (name) => total(nodes, "stats", name);
  const items = countOnce(status, "stats", "persistent_items", "expiring_items");
  const used = sum(nodes, (node) => node.memory_bytes ?? 0);
  setTile("memory", bytes(used), `of ${bytes(of("limit_maxbytes"))}, ${items} items`);
  const entries = POOLS.map((pool) => [pool, `${pool} ${bytes(of(`${pool}_bytes`))}`]);
  const saved = of("compression_saved_bytes");
  if (saved && used) entries.push(["good", `compressed ${((used + saved) / used).toFixed(1)}×, saving ${bytes(saved)}`]);
  entries.push(describeEvictions(status));
  byId("pools").replaceChildren(poolsBar(nodes), legend(...entries), ...diskUse(nodes));
}

function showSizing({ sizing: curve, nodes }) {
  const doubled = curve?.find((point) => point.memory_factor === 2);
  const points = curve?.map((point) => `${point.memory_factor}×\u00a0${percent(point.hit_ratio, 0)}`);
  const excuse = hasDisk(nodes) ? "no forecast with a disk tier" : "too few reads yet";
  setTile("sizing", percent(doubled?.hit_ratio), points ? `hits: ${points.join(", ")}` : excuse);
  drawChart(byId("sizing-chart"), curve?.map((point) => point.hit_ratio) ?? [], 1);
}

function showCopies(status) {
  if (!status.ring.length) {
    setTile("copied", "–", "no cluster");
    return byId("copies").replaceChildren();
  }
  const whole = 1 - status.vnodes_short / status.vnodes;
  const refill = total(status.nodes, "rates", "refill_bytes_received");
  setTile("copied", percent(whole), refill ? `refilling at ${bytes(refill)}/s` : `of ${status.vnodes} vnodes`);
  byId("copies").replaceChildren(
    bar(["good", whole], ["warn", 1 - whole]),
    legend(["good", `${status.vnodes - status.vnodes_short} whole`], ["warn", `${status.vnodes_short} short of a copy`]),
  );
}

function refillCell({ refill, rates }) {
  if (refill === null) return ["–"];
  const speed = refill < 1 && rates?.refill_bytes_received ? `, ${bytes(rates.refill_bytes_received)}/s` : "";
  return [bar([refill < 1 ? "warn" : "good", refill]), html("small", "", percent(refill, 0) + speed)];
}

function stateCell({ state, obstacle, disk_failing, awaited, wait_left_seconds, stats }) {
  const wait = wait_left_seconds ? `awaited for ${wait_left_seconds} s more` : "awaited";
  const disk = disk_failing ? "disk failing" : stats?.extstore_files_failing ? "disk tier failing" : null;
  const fault = OBSTACLES[obstacle] ?? disk ?? (awaited ? wait : null);
  return [html("span", `pill ${toneOf(state)}`, state), ...(fault ? [html("small", "fault", fault)] : [])];
}

function nodeRow(node) {
  const swatch = html("i", "swatch");
  swatch.style.background = colourOf(node.name);
  const place = [node.zone && `zone ${node.zone}`, node.address, node.version].filter(Boolean).join(" · ");
  const memory = node.stats
    ? [poolsBar([node]), html("small", "", `${bytes(node.memory_bytes)} of ${bytes(node.stats.limit_maxbytes)}`)]
    : ["–"];
  return html(
    "tr",
    node.state,
    html("td", "", html("span", "name", swatch, node.name), html("small", "", place)),
    html("td", "", ...stateCell(node)),
    html("td", "", node.role ?? "–"),
    html("td", "number", percent(node.share)),
    html("td", "", ...memory, ...diskUse([node])),
    html("td", "number", percent(node.rates && hitRatioOf(node.rates))),
    html("td", "number", count(node.rates && keysOf(node.rates))),
    html("td", "", ...refillCell(node)),
  );
}

// Redrawn only when there is a new one, so that their text can be selected.
let shownEvents = "";

function showEvents(events) {
  if (JSON.stringify(events) === shownEvents) return;
  shownEvents = JSON.stringify(events);
  const row = ({ time_ms, level, text }) => {
    const time = new Date(time_ms).toLocaleTimeString([], { hourCycle: "h23" });
    return html("li", "", html("time", "", time), html("i", `swatch ${toneOf(level)}`), html("span", "", text));
  };
  byId("events").replaceChildren(...events.map(row));
}

async function fetchStatus() {
  try {
    const response = await fetch("status.json", { signal: AbortSignal.timeout(TIMEOUT_MS) });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

async function poll() {
  const status = await fetchStatus();
  setTimeout(poll, POLL_MS);
  document.body.classList.toggle("stale", !status);
  if (!status) return showState("unreachable", "bad", "This node does not answer. Below is what it last said.");
  addRates(status);
  showHeader(status);
  showTraffic(status.nodes);
  showMemory(status);
  showSizing(status);
  showCopies(status);
  byId("nodes").replaceChildren(...status.nodes.map(nodeRow));
  drawRing(byId("ring"), status);
  showEvents(status.events);
}

poll();
