// Prepares the world of one task's script, and gives the prototype of its rows.
((now, seed, stateless, longest) => {
  const Clock = Date;
  Clock.now = () => now;
  globalThis.Date = Clock.prototype.constructor = new Proxy(Clock, {
    construct: (_, parts, kind) => Reflect.construct(Clock, parts.length ? parts : [now], kind),
    apply: () => new Clock(now).toString(),
  });

  // A Weyl sequence, mixed as MurmurHash3 finishes.
  const { imul } = Math;
  const bits = () => {
    let x = (seed = (seed + 0x9e3779b9) | 0);
    x = imul(x ^ (x >>> 16), 0x85ebca6b);
    x = imul(x ^ (x >>> 13), 0xc2b2ae35);
    return (x ^ (x >>> 16)) >>> 0;
  };
  Math.random = () => ((bits() >>> 5) * 2 ** 26 + (bits() >>> 6)) / 2 ** 53;

  // The engine looks at no clock within these, and a sparse list takes no memory.
  const { apply } = Reflect;
  for (const name of Object.getOwnPropertyNames(Array.prototype)) {
    const method = Array.prototype[name];
    if (typeof method !== "function" || /^(constructor|at|push|pop|values)$/.test(name)) continue;
    Array.prototype[name] = function (...given) {
      if (this.length > longest) throw new RangeError("the list is too long for 'memory_mib'");
      return apply(method, this, given);
    };
  }

  // What one row left there would reach only the rows that happen to share its task.
  if (stateless) Object.freeze(globalThis);

  return new Proxy({}, {
    get(plain, name) {
      if (typeof name === "symbol" || name === "toJSON" || name in plain) return plain[name];
      throw new ReferenceError(`the row has no column '${name}'`);
    },
  });
})
