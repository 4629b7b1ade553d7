// In Conductor, `$` holds Java lists and maps, and scripts call their methods.
// Evaluates to a function that adds the named ones. A script gets only those that it calls, so
// `$.shirt.size` is still undefined for a shirt that has no size. Keep one method to a line:
// javascript.py reads the names from here.
(data, names) => {
  const { hasOwn, keys, entries } = Object;
  const isObject = (value) => typeof value === "object" && value !== null;
  const same = (a, b) =>
    a === b ||
    (isObject(a) && isObject(b) && Array.isArray(a) === Array.isArray(b) &&
      keys(a).length === keys(b).length &&
      keys(a).every((key) => hasOwn(b, key) && same(a[key], b[key])));
  const holds = (list, item) => list.some((each) => same(each, item));
  const read = (map, key, fallback = null) => (hasOwn(map, key) ? map[key] : fallback);
  const write = (map, key, value) =>
    Object.defineProperty(map, key, { value, writable: true, enumerable: true, configurable: true });

  function within(index, length) {
    if (index >= 0 && index < length) return index;
    const error = new RangeError(`Index ${index} is out of bounds for length ${length}`);
    // Its line would be one of this file's.
    error.stack = "";
    throw error;
  }

  function drop(list, item) {
    const index = list.findIndex((each) => same(each, item));
    return index >= 0 && list.splice(index, 1).length > 0;
  }

  const entry = { getKey() { return this.key; }, getValue() { return this.value; } };
  const lists = {
    get(index) { return this[within(index, this.length)]; },
    set(index, item) { return this.splice(within(index, this.length), 1, item)[0]; },
    size() { return this.length; },
    isEmpty() { return this.length === 0; },
    contains(item) { return holds(this, item); },
    containsAll(items) { return items.every((item) => holds(this, item)); },
    add(...args) { this.splice(args.length > 1 ? args[0] : this.length, 0, args.pop()); return true; },
    addAll(items) { for (const item of [...items]) this.push(item); return items.length > 0; },
    remove(x) { return typeof x === "number" ? this.splice(within(x, this.length), 1)[0] : drop(this, x); },
    clear() { this.length = 0; },
    subList(from, to) { return this.slice(from, to); },
    toArray() { return [...this]; },
    equals(other) { return same(this, other); },
  };
  const maps = {
    get(key) { return read(this, key); },
    getOrDefault(key, fallback) { return read(this, key, fallback); },
    put(key, value) { const old = read(this, key); write(this, key, value); return old; },
    putAll(other) { for (const [key, value] of entries(other)) write(this, key, value); },
    remove(key) { const old = read(this, key); delete this[key]; return old; },
    clear() { for (const key of keys(this)) delete this[key]; },
    size() { return keys(this).length; },
    isEmpty() { return keys(this).length === 0; },
    containsKey(key) { return hasOwn(this, key); },
    containsValue(value) { return holds(Object.values(this), value); },
    keySet() { return keys(this); },
    values() { return Object.values(this); },
    entrySet() { return entries(this).map(([key, value]) => ({ __proto__: entry, key, value })); },
    equals(other) { return same(this, other); },
  };
  const strings = {
    isEmpty() { return this.length === 0; },
    isBlank() { return this.trim() === ""; },
    contains(part) { return this.includes(part); },
    equals(other) { return String(this) === other; },
    equalsIgnoreCase(other) { return this.toLowerCase() === other?.toLowerCase?.(); },
    compareTo(other) { return this < other ? -1 : this > other ? 1 : 0; },
    matches(pattern) { return new RegExp(`^(?:${pattern})$`).test(this); },
  };

  function add(methods, prototype) {
    const wanted = names.filter((name) => hasOwn(methods, name));
    for (const name of wanted) {
      Object.defineProperty(prototype, name, { value: methods[name], writable: true, configurable: true });
    }
    return wanted.length > 0;
  }

  add(lists, Array.prototype);
  add(strings, String.prototype);
  // Not on Object.prototype, where a `get` would turn up in every property descriptor.
  const javaMap = {};
  const unvisited = add(maps, javaMap) && isObject(data) ? [data] : [];
  while (unvisited.length) {
    const value = unvisited.pop();
    if (!Array.isArray(value)) Object.setPrototypeOf(value, javaMap);
    for (const child of Object.values(value)) if (isObject(child)) unvisited.push(child);
  }
};
