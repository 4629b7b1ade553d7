// Evaluates to a function that runs one script. That returns the value as JSON, or "!" and then
// what was thrown and its stack. This file is compiled anew for every script, so keep it short.
(() => {
  // Taken before a script can replace them.
  const { stringify, parse, rawJSON } = JSON;
  const { reportMissing, eval: evaluate, Reflect, Promise, Map, Set, String, Object } = globalThis;
  delete globalThis.reportMissing;
  let reported = false;

  function miss(path, whole) {
    if (!reported) reportMissing(stringify(path), whole);
    reported = true;
    throw new Error("This data is not loaded yet.");
  }

  function watch(object, path, absent, methods) {
    const known = new Set(Object.keys(object).concat(absent));
    const touch = (trap) => (target, key, ...rest) => {
      const exempt =
        typeof key === "symbol" ||
        key in Object.prototype ||
        (trap === "get" && (key === "toJSON" || methods.includes(key)));
      if (!exempt && !known.has(key)) miss([...path, key], false);
      return Reflect[trap](target, key, ...rest);
    };
    const traps = { __proto__: null, ownKeys: () => miss(path, true) };
    for (const trap of ["get", "has", "getOwnPropertyDescriptor", "deleteProperty"]) {
      traps[trap] = touch(trap);
    }
    return new Proxy(object, traps);
  }

  function load(job, data, addJavaMethods) {
    const exact = (key, value, { source }) =>
      typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source)
        ? BigInt(source)
        : value;
    const root = { $: parse(data, job.longIntegers ? exact : undefined) };
    addJavaMethods?.(root.$, job.methods);
    // Deepest first, so that the way to an object leads through no watched one.
    for (const [path, absent] of job.partial.sort((a, b) => b[0].length - a[0].length)) {
      let holder, last, object = root;
      for (last of ["$", ...path]) {
        holder = object;
        object = holder && Object.hasOwn(holder, last) ? holder[last] : null;
      }
      if (object && typeof object === "object") {
        holder[last] = watch(object, path, absent, job.onlyMethods);
      }
    }
    return root.$;
  }

  function plain(key, value) {
    if (typeof value !== "object") {
      return value === undefined || typeof value === "function" ? null : value;
    }
    if (value instanceof Promise) throw "it holds a promise, and a script cannot wait or import";
    if (value instanceof Map) return Object.fromEntries(value);
    return value instanceof Set ? [...value] : value;
  }

  return (jobText, data, addJavaMethods) => {
    const job = parse(jobText);
    let stage = "The script's data cannot be read: ";
    try {
      if (!job.parseOnly) globalThis.$ = load(job, data, addJavaMethods);
      BigInt.prototype.toJSON = function () { return rawJSON(String(this)); };
      stage = "";
      // The whole text is parsed before its first statement runs.
      const value = evaluate(job.parseOnly ? "throw 0;" + job.source : job.source);
      stage = "The script's result cannot be JSON: ";
      if (typeof value === "function") throw "it is a function, so call it";
      return stringify(value, plain) ?? "null";
    } catch (error) {
      if (job.parseOnly && error === 0) return "null";
      // The engine throws null when it has no memory left for an error.
      if (error === null && !/throw\W+null/.test(job.source)) throw error;
      let text = "The script threw a value that cannot be shown.", stack = "";
      try {
        text = (error?.constructor === Object ? stringify(error) : String(error)) || text;
        if (!stage) stack = String(error?.stack);
        else if (error.name === "InternalError" || error.name === "RangeError") stage = "";
      } catch {}
      return "!" + stringify(stage + text) + "," + stringify(stack);
    }
  };
})();
