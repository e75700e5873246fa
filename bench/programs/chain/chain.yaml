defaults: {cache: true}
steps:
  first:
    each-line: samples.txt
    in: raw/{item}
    out: first/{item}
    command: cp raw/{item} first/{item}
  second:
    after-each: first
    in: first/{item}
    out: second/{item}
    command: cp first/{item} second/{item}
  third:
    after-each: second
    in: second/{item}
    out: third/{item}
    command: cp second/{item} third/{item}
