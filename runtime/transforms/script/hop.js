// Gives a script the functions that Hop's have, and _hop_, which the importer's code calls.
((host) => {
  "use strict";
  // A field may take the name of any global.
  const global = globalThis;
  const { Array, Date, Error, Math, Number, Object, RegExp, String, isNaN } = global;
  const evaluate = global.eval;
  const DAY = 86400000;
  const SPANS = { ss: 1000, mi: 60000, hh: 3600000, d: DAY, w: 7 * DAY };

  const fail = (message) => {
    throw new Error(message);
  };

  /** Gives `absent` if one of the first `count` arguments is null. */
  const nullable = (count, body, absent = null) => (...values) => {
    if (values.length < count) fail(`the function takes ${count} arguments`);
    const first = values.slice(0, count);
    return first.includes(null) ? absent : first.includes(undefined) ? undefined : body(...values);
  };

  // Text.

  const onText = (body) => nullable(1, (text) => body(String(text)));
  const padding = (text, filler, width) =>
    String(filler).repeat(Math.max(0, Math.ceil((width - String(text).length) / String(filler).length)));
  const ENTITIES = { "&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos" };

  /** Java's syntax is JavaScript's, but for what this refuses. */
  const regex = (java, whole) => {
    const [, flags = "", source] = /^(?:\(\?([ims]+)\))?(.*)$/s.exec(java);
    const bare = source.replaceAll("\\\\", "");
    if (/\\[AGQRXZaehz]|&&/.test(bare)) host.stop(`the regular expression ${java} is not supported`);
    return new RegExp(whole ? `^(?:${source})$` : source, flags + (/\\p/i.test(bare) ? "u" : "") + (whole ? "" : "g"));
  };
  const replacement = (java) =>
    String(java).replace(/\\(.)|\$0/gs, (_, plain) => (plain === "$" ? "$$" : (plain ?? "$&")));

  const texts = {
    upper: onText((text) => text.toUpperCase()),
    lower: onText((text) => text.toLowerCase()),
    trim: onText((text) => text.replace(/^[ \t\r\n]+|[ \t\r\n]+$/g, "")),
    ltrim: onText((text) => text.replace(/^[ \t-\r]+/, "")),
    rtrim: onText((text) => text.replace(/[ \t-\r]+$/, "")),
    removeCRLF: onText((text) => text.replace(/[\r\n]/g, "")),
    lpad: nullable(3, (text, filler, width) => padding(text, filler, width) + text),
    rpad: nullable(3, (text, filler, width) => text + padding(text, filler, width)),
    fillString: nullable(2, (filler, count) => String(filler).repeat(count)),
    substr: nullable(1, (value, from, count = Infinity) => {
      const text = String(value);
      if (from < 0 || Math.round(from) > text.length) fail(`substr: '${text}' has no place ${from}`);
      return text.substr(Math.round(from), Math.round(count));
    }),
    indexOf: (text, part, from = 0) =>
      text === null || part === null ? -1 : String(text).indexOf(part, Math.round(from)),
    getOcuranceString: nullable(2, (text, java) => String(text).match(regex(java))?.length ?? 0, 0),
    replace: nullable(2, (value, ...pairs) => {
      let text = String(value);
      for (let i = 0; i < pairs.length; i += 2) {
        text = text.replace(regex(String(pairs[i])), replacement(pairs[i + 1]));
      }
      return text;
    }),
    isRegExp: nullable(2, (text, ...all) => all.findIndex((java) => regex(java, true).test(text)) + 1 || -1),
    str2RegExp: nullable(2, (text, java) => {
      const groups = regex(java, true).exec(text)?.slice(1);
      return groups?.length ? groups.map((group) => group ?? null) : null;
    }),
    getDigitsOnly: (text) => String(text).replace(/\P{Nd}/gu, ""),
    removeDigits: (text) => String(text).replace(/\p{Nd}/gu, ""),
    initCap: (text) => String(text).toLowerCase().replace(/(?<=^|[ _,:;-])./gu, (c) => c.toUpperCase()),
    escapeSql: (text) => String(text).replaceAll("'", "''"),
    protectXmlCdata: (text) => (text === "" ? "" : `<![CDATA[${text}]]>`),
    escapeXml: (text) =>
      String(text).replace(/[&<>"']|[^\0-\x7f]/gu, (c) => `&${ENTITIES[c] ?? `#${c.codePointAt(0)}`};`),
    unEscapeXml: (text) =>
      String(text).replace(/&(?:#(\d+|x[\da-f]+)|(\w+));/gi, (all, code, name) =>
        code ? String.fromCodePoint(Number(`0${code}`)) : (Object.keys(ENTITIES).find((c) => ENTITIES[c] === name) ?? all)),
    isEmpty: (value) => value === null || String(value) === "",
    isMailValid: (text) => text !== null && String(text).includes("@") && String(text).includes("."),
    LuhnCheck: (text) =>
      text !== null &&
      [...String(text)].reverse().reduce((sum, digit, i) => sum + (i % 2 ? (digit * 2) % 10 + (digit > 4) : +digit), 0) % 10 === 0,
  };
  texts.escapeSQL = texts.escapeSql;
  texts.protectXMLCDATA = texts.protectXmlCdata;

  // Numbers.

  const marksOf = (locale = "en") => {
    if (/^(en|ja|zh|ko|he|th)$/i.test(locale)) return [".", ","];
    if (/^(da|de|el|es|id|it|nl|pt|ro|tr|vi)$/i.test(locale)) return [",", "."];
    return host.stop(`numbers of the locale '${locale}' are not supported`);
  };
  const numbers = {
    abs: nullable(1, Math.abs, NaN),
    ceil: nullable(1, Math.ceil, NaN),
    floor: nullable(1, Math.floor, NaN),
    trunc: nullable(1, Math.floor),
    isNum: nullable(1, (value) => !isNaN(Number(value))),
    num2str: nullable(1, (value, mask = "#,##0.###", locale) => host.spellNumber(Number(value), mask, ...marksOf(locale))),
    str2num: nullable(1, (text, mask = "#,##0.###", locale) => host.readNumber(text, mask, ...marksOf(locale)), NaN),
    decode: nullable(2, (value, ...rest) => {
      for (let i = 0; i + 1 < rest.length; i += 2) if (rest[i] === value) return rest[i + 1];
      return rest.length % 2 ? rest.at(-1) : value;
    }),
  };

  // Dates.

  const asDate = (value) => (value instanceof Date ? value : fail(`'${value}' is not a date`));
  const onDate = (body, absent = NaN) => nullable(1, (date, ...more) => body(asDate(date), ...more), absent);
  const moved = (date, span) => new Date(date.getTime() + span);
  const works = (date) => date.getDay() % 6 !== 0;
  const dayOfYear = (date) => Math.floor((date - Date.UTC(date.getFullYear(), 0)) / DAY) + 1;
  const addWorkingDays = (date, count) => {
    for (; count > 0; count -= works(date)) date = moved(date, DAY);
    return date;
  };
  const addMonths = (date, count) => {
    const result = moved(date, 0);
    result.setMonth(date.getMonth() + count + 1, 0);
    result.setDate(Math.min(date.getDate(), result.getDate()));
    return result;
  };
  const checkedMask = (mask, locale = "en", zone = "UTC") => {
    if (mask === undefined) host.stop("a date with no format is not supported; give one");
    if (!/^en$/i.test(locale) && /MMM|E/.test(mask)) host.stop(`names in the locale '${locale}' are not supported`);
    if (!/^(UTC|GMT)$/.test(zone)) host.stop(`the time zone '${zone}' is not supported`);
    return mask;
  };
  /** Puts a date's names, in a language, into its mask as text. */
  const named = (date, mask, locale = "en") =>
    /^en$/i.test(locale)
      ? mask
      : mask?.replace(/'[^']*'|M{3,}|E+/g, (part) => {
          if (part[0] === "'") return part;
          const letters = part === mask ? part.replaceAll("M", "L") : part.slice(0, 4);
          return `'${host.spellName(date.getTime(), letters, locale).replaceAll("'", "''")}'`;
        });
  const dates = {
    isDate: nullable(1, (value) => value instanceof Date),
    year: onDate((date) => date.getFullYear()),
    month: onDate((date) => date.getMonth()),
    quarter: onDate((date) => Math.floor(date.getMonth() / 3) + 1),
    // As in the United States: a week belongs to the year of its Saturday.
    week: onDate((date) => Math.ceil(dayOfYear(moved(date, (6 - date.getDay()) * DAY)) / 7)),
    getDayNumber: onDate((date, unit) =>
      ({ m: date.getDate(), w: date.getDay() + 1, wm: Math.ceil(date.getDate() / 7) })[String(unit).toLowerCase()] ?? dayOfYear(date)),
    isWorkingDay: onDate(works, null),
    getNextWorkingDay: onDate((date) => addWorkingDays(date, 1), null),
    truncDate: onDate((date, level) => {
      const parts = [date.getFullYear(), date.getMonth(), date.getDate(), date.getHours(), date.getMinutes(), date.getSeconds()];
      return level >= 0 && level <= 5 ? new Date(Date.UTC(...parts.slice(0, 6 - level))) : fail("truncDate takes a level from 0 to 5");
    }, null),
    dateAdd: nullable(3, (date, given, amount) => {
      const [unit, count] = [String(given).toLowerCase(), Math.trunc(amount) || 0];
      if (unit === "y" || unit === "m") return addMonths(asDate(date), unit === "y" ? 12 * count : count);
      return unit === "wd" ? addWorkingDays(asDate(date), count) : moved(asDate(date), count * (SPANS[unit] ?? 0));
    }),
    dateDiff: nullable(3, (from, to, given) => {
      const unit = String(given).toLowerCase();
      const years = asDate(to).getFullYear() - asDate(from).getFullYear();
      if (unit === "y") return years;
      if (unit === "m") return 12 * years + to.getMonth() - from.getMonth();
      if (unit !== "wd") return Math.trunc((to - from) / (SPANS[unit] ?? DAY)) + 0;
      let count = 0;
      for (const way = Math.sign(from - to); way * (from - to) > 0; to = moved(to, way * DAY)) count += works(to);
      return count;
    }, NaN),
    date2str: onDate((date, mask, locale, zone) => host.spellTime(date.getTime(), checkedMask(named(date, mask, locale), "en", zone)), null),
    str2date: nullable(1, (text, ...format) => host.readTime(text, checkedMask(...format))),
  };

  // The methods of Java's that a field's value has.
  const extend = (kind, methods) => {
    for (const name in methods) {
      Object.defineProperty(kind.prototype, name, { value: methods[name], writable: true, configurable: true });
    }
  };
  extend(String, {
    equals(other) { return String(this) === String(other); },
    equalsIgnoreCase(other) { return this.toLowerCase() === String(other).toLowerCase(); },
  });
  extend(Date, {
    before(other) { return this < asDate(other); },
    after(other) { return this > asDate(other); },
    compareTo(other) { return Math.sign(this - asDate(other)); },
    equals(other) { return other instanceof Date && this - other === 0; },
    toString() { return host.spellTime(this.getTime(), "EEE MMM dd HH:mm:ss zzz yyyy"); },
  });

  /** A field in Kettle's compatibility mode. */
  class Value {
    constructor(plain) { this.plain = plain; }
    isNull() { return this.plain === null; }
    getString() { return this.isNull() ? null : this.#as("string", "getString"); }
    getNumber() { return this.isNull() ? 0 : this.#as("number", "getNumber"); }
    getInteger() { return Math.round(this.getNumber()); }
    getBoolean() { return this.isNull() ? false : this.#as("boolean", "getBoolean"); }
    getDate() { return this.isNull() ? null : this.#as("object", "getDate"); }
    [Symbol.toPrimitive](hint) { return hint === "number" ? this.getNumber() : this.#as("string", "its text"); }
    #as(kind, what) {
      if (typeof this.plain === kind && !this.isNull()) return this.plain;
      return host.stop(`in compatibility mode, ${what} is not supported for ${this.plain}; clear <compatible>`);
    }
  }

  // Rows and variables.

  /** What the importer says of the transform. */
  let about;
  let fields = [];
  let waiting = [];
  const assigned = new Map();

  const whole = (value) => {
    if (typeof value === "string" || typeof value === "bigint") return value;
    return typeof value === "number" ? BigInt(Math.trunc(value) || 0) : fail(`'${value}' is not an Integer`);
  };
  const converted = (type, given) => {
    const value = given instanceof Value ? given.plain : given instanceof Number || given instanceof String ? given.valueOf() : given;
    if (value === null) return null;
    if (type === "String") return String(value);
    if (value === undefined) return null;
    if (type === "Integer") return whole(value);
    return (type === "Date" || type === "Timestamp") && !(value instanceof Date) ? new Date(Math.round(value)) : value;
  };
  /** Gives the columns of an output row, or of one that only tells of a variable. */
  const columnsOf = (values, assignment = []) => {
    const columns = {};
    for (const [column, type, place] of about.columns) {
      columns[column] = place in values ? converted(type, values[place]) : null;
    }
    about.assignment.forEach((column, i) => (columns[column] = assignment[i] ?? null));
    return columns;
  };
  const layout = (names) => ({
    size: () => names.length,
    getFieldNames: () => [...names],
    indexOfValue: (name) => names.findIndex((own) => own.equalsIgnoreCase(name)),
    getValueMeta: (place) => ({ getName: () => names[place] }),
  });
  const getVariable = (name, fallback = "") => assigned.get(name)?.[1] ?? about.variables[name] ?? String(fallback);
  const log = (...texts) => host.log(texts.join(""), about.name);

  const pipeline = {
    getVariable,
    getEnvironmentVar: getVariable,
    setVariable(name, value, scope) {
      const levels = about.scopes[scope] ?? fail("setVariable takes the scope s, r, p or g");
      assigned.set(name, [String(name), String(value), levels]);
    },
    getPipelineName: () => about.pipeline,
    getTransformationName: () => about.pipeline,
    LoadScriptFromTab: (...names) => names.forEach((name) => evaluate(about.tabs[name])),
    writeToLog(level, text) {
      if (text !== undefined && /^[bem]$/i.test(level)) log(text);
    },
    print: log,
    println: log,
    Alert: () => "",
    getInputRowMeta: () => layout(about.input),
    getOutputRowMeta: () => layout(about.output),
    createRowCopy: (size) => Array.from({ length: size }, (_, i) => fields[i] ?? null),
    putRow: (values) => void waiting.push(columnsOf(values)),
  };
  for (const [word, status] of Object.entries({ CONTINUE: 0, SKIP: 1, ABORT: -1, ERROR: -2 })) {
    pipeline[`${word}_PIPELINE`] = pipeline[`${word}_TRANSFORMATION`] = status;
  }
  Object.assign(global, texts, numbers, dates, pipeline);

  /** The variable that says what becomes of a row. It counts only if the first row leaves one. */
  let status;

  global._hop_ = {
    begin(given) {
      about = given;
      global.rowMeta = layout(about.input);
    },

    /** Starts a row. `values` are its fields, if the script takes it as a whole. */
    next(...values) {
      waiting = [];
      fields = values;
      if (values.length > 0) global.row = [...values];
    },

    wrap(names) {
      for (const name of names) if (name in global) global[name] = new Value(global[name]);
    },

    /** Ends a row. `read` gives the script's results. */
    rows(read) {
      status ??= ["pipeline_Status", "trans_Status"].find((name) => name in global) ?? "";
      const fate = (status && Math.trunc(global[status])) || 0;
      if (fate === -1 || fate === -2) host.stop(`the script set ${status} to stop the pipeline`);
      if (fate === 0) {
        const values = [...fields];
        read().forEach((value, i) => (values[about.places[i]] = value));
        waiting.push(columnsOf(values));
      }
      return waiting.splice(0);
    },

    end() {
      const told = about.assignment.length > 0 ? [...assigned.values()] : [];
      return [...waiting, ...told.map((assignment) => columnsOf([], assignment))];
    },
  };
})
