// Python's operators, over JSON. A script gets the functions that it calls, each on one line, so
// keep comments outside them and end every statement with a semicolon.
// An integer is a Number while that is exact, and a BigInt beyond.

function fail(name, message) {
  throw name + ": " + message;
}
function isNumber(x) {
  return typeof x === "number" || typeof x === "bigint" || typeof x === "boolean";
}
function isInt(x) {
  return typeof x === "bigint" || typeof x === "boolean" || Number.isSafeInteger(x);
}
function isDict(x) {
  return typeof x === "object" && x !== null && !Array.isArray(x);
}
function small(n) {
  return Number.isSafeInteger(Number(n)) ? Number(n) : n;
}
// Without an exponent, 3.0 would be read back as an integer.
function keepFloat(x) {
  return Number.isInteger(x) ? JSON.rawJSON(Object.is(x, -0) ? "-0.0" : x.toExponential()) : x;
}

// The engine misjudges a negative BigInt against a negative double, so they never meet.
function orderNumbers(a, b) {
  const [x, y] = [a, b].map([a, b].every((n) => typeof n !== "number" || Number.isInteger(n)) ? BigInt : Number);
  return x < y ? -1 : x > y ? 1 : 0;
}
function truthy(x) {
  return typeof x === "object" && x !== null ? Object.keys(x).length > 0 : Boolean(x);
}
function eq(a, b) {
  if (isNumber(a) && isNumber(b)) return !orderNumbers(a, b);
  if (!a || !b || typeof a !== "object" || typeof b !== "object") return a === b;
  const keys = Object.keys(a);
  return Array.isArray(a) === Array.isArray(b) && keys.length === Object.keys(b).length &&
    keys.every((key) => Object.hasOwn(b, key) && eq(a[key], b[key]));
}
// Strings go by code point, where JavaScript would compare UTF-16 units.
function order(a, b) {
  if (isNumber(a) && isNumber(b)) return orderNumbers(a, b);
  if (typeof a === "string" && typeof b === "string") {
    return order(...[a, b].map((text) => Array.from(text, (each) => each.codePointAt(0))));
  }
  if (!Array.isArray(a) || !Array.isArray(b)) fail("TypeError", "these values have no order");
  const at = a.findIndex((each, i) => i < b.length && !eq(each, b[i]));
  return at < 0 ? a.length - b.length : order(a[at], b[at]);
}
function isIn(x, all) {
  if (Array.isArray(all)) return all.some((each) => eq(each, x));
  if (isDict(all)) return typeof x === "string" && Object.hasOwn(all, x);
  return text(all).includes(text(x));
}

function calculate(a, b, asFloats, ofInts, ofFloats) {
  if (!isNumber(a) || !isNumber(b)) fail("TypeError", "an operand is not a number");
  if (!asFloats && isInt(a) && isInt(b)) return ofInts(BigInt(a), BigInt(b));
  const result = ofFloats(Number(a), Number(b));
  return Number.isFinite(result) ? result : fail("OverflowError", "the result is too large");
}
function divisor(x) {
  return isNumber(x) && x == 0 ? fail("ZeroDivisionError", "division by zero") : x;
}
function remainder(a, b) {
  const rest = a % b;
  return rest && (rest < 0) !== (b < 0) ? rest + b : rest;
}
function add(a, b, asFloats) {
  if (typeof a === "string" && typeof b === "string") return a + b;
  if (Array.isArray(a) && Array.isArray(b)) return [...a, ...b];
  return calculate(a, b, asFloats, (x, y) => small(x + y), (x, y) => x + y);
}
function subtract(a, b, asFloats) {
  return calculate(a, b, asFloats, (x, y) => small(x - y), (x, y) => x - y);
}
function multiply(a, b, asFloats) {
  return calculate(a, b, asFloats, (x, y) => small(x * y), (x, y) => x * y);
}
// Integers are divided with spare bits and a sticky one, so that the result is rounded only once.
function divide(a, b, asFloats) {
  const exactly = (x, y) => {
    const shift = 64 + y.toString(2).length, scaled = x << BigInt(shift);
    const sticky = scaled % y ? ((x < 0) === (y < 0) ? 1n : -1n) : 0n;
    return x ? Number((scaled / y) * 2n + sticky) / 2 ** (shift + 1) : 0 / Number(y);
  };
  return calculate(a, divisor(b), asFloats, exactly, (x, y) => x / y);
}
function floorDivide(a, b, asFloats) {
  const ofFloats = (x, y) => {
    const near = (x - (x % y)) / y - (remainder(x, y) === x % y ? 0 : 1);
    return near ? Math.floor(near) + (near - Math.floor(near) > 0.5) : 0 * (x / y);
  };
  return calculate(a, divisor(b), asFloats, (x, y) => small((x - remainder(x, y)) / y), ofFloats);
}
function modulo(a, b, asFloats) {
  const ofFloats = (x, y) => remainder(x, y) || 0 * y;
  return calculate(a, divisor(b), asFloats, (x, y) => small(remainder(x, y)), ofFloats);
}
function absolute(x) {
  return multiply(x, x < 0 ? -1 : 1);
}

function text(x) {
  return typeof x === "string" ? x : fail("TypeError", "a value is not a string");
}
function str(x, asFloat) {
  if (x === null || typeof x === "boolean") return x === null ? "None" : x ? "True" : "False";
  if (typeof x === "object") fail("TypeError", "only a task can turn a list or a dict into text");
  if (typeof x === "string" || (!asFloat && isInt(x))) return String(x);
  const n = Number(x), size = Math.abs(n);
  if (size >= 1e16 || (size && size < 1e-4)) return n.toExponential().replace(/(?<=e.)(?=.$)/, "0");
  return Object.is(n, -0) ? "-0.0" : Number.isInteger(n) ? n + ".0" : String(n);
}
function list(x) {
  if (isDict(x)) return Object.keys(x);
  return Array.isArray(x) || typeof x === "string" ? [...x] : fail("TypeError", "a value is not iterable");
}
function dict(x) {
  return isDict(x) ? x : fail("TypeError", "a value is not a dict");
}
function entries(all, keys) {
  return Object.keys(dict(all)).map((_, at) => [keys[at], all[keys[at]]]);
}
function item(all, key) {
  if (isDict(all)) return isIn(key, all) ? all[key] : fail("KeyError", String(key));
  const found = list(all).at(Number(key));
  return found === undefined ? fail("IndexError", "index out of range") : found;
}
function lookUp(all, key, otherwise) {
  return isIn(key, dict(all)) ? all[key] : otherwise;
}
function slice(all, from, to) {
  const part = list(all).slice(Number(from ?? 0), Number(to ?? Infinity));
  return typeof all === "string" ? part.join("") : part;
}
function unpack(all, count) {
  return list(all).length === count ? list(all) : fail("ValueError", "expected " + count + " values to unpack");
}
function range(from, to, step) {
  if (step == 0) fail("ValueError", "the step of a range must not be zero");
  const all = [];
  for (let n = BigInt(from); step > 0 ? n < BigInt(to) : n > BigInt(to); n += BigInt(step)) all.push(small(n));
  return all;
}
function zip(lists, strict) {
  const length = Math.min(...lists.map((each) => each.length));
  if (strict && lists.some((each) => each.length > length)) fail("ValueError", "the lengths differ");
  return Array.from({ length: lists.length && length }, (_, at) => lists.map((each) => each[at]));
}
function extreme(all, sign) {
  if (!list(all).length) fail("ValueError", "the sequence is empty");
  return list(all).reduce((best, each) => (order(each, best) * sign > 0 ? each : best));
}

// A join's output names each child by its position, then its rounds, and leaves out empty outputs.
function gather(outputs, count, rounds) {
  const all = Array.from({ length: count }, () => ({}));
  for (const [ref, output] of Object.entries(outputs)) all[ref.split(/_+/).at(-1 - rounds)] = output;
  return all;
}
