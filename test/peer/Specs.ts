/** Specs that reach each rule of the digest, as JSON, with the digest that Flyte stored for each. */
export const goldenSpecs = {
  bare: { digest: "O+VNWYR4TI8GwLtgY4p+KviFCYFtqLLTXk+xbLKfS9I=", spec: { taskTemplate: { type: "python" } } },
  numbers: {
    digest: "PtI+QPDXlfCAXAPPF5bL3vtsQGpljtHFQqU1Pks78Mo=",
    spec: { taskTemplate: { custom: { list: [0, 1, -1, 3, 0.1, 0.5, 1e21, 1e-7, 1e300, 5e-324, 2 ** 53] } } }
  },
  struct: {
    digest: "fx5SZzvmsrG4Hh9DRmK9k9O194owgxI2bBJRcPgczK4=",
    spec: { taskTemplate: { custom: { none: null, no: false, empty: {}, list: [[], ""], "é<&>": "世界 😀\u2028" } } }
  },
  durations: {
    digest: "Hhd2ebGcI+eed+zggRqW61jf+5MjDZvZXzl8Valet0k=",
    spec: {
      taskTemplate: {
        metadata: { timeout: "90.500s", retries: { retries: 3 }, interruptible: false },
        reusePolicy: { minReplicas: 1, maxReplicas: 3, idleTtl: "0s", scaledownTtl: "0.000001s", scope: "RUN" }
      }
    }
  },
  defaults: {
    digest: "yZ2lhRcdn9nhocWJQ6Py2NUaF/GsIuNI/X+zogMQHi4=",
    spec: {
      taskTemplate: { type: "python" },
      defaultInputs: [
        { primitive: { integer: "4611686018427387904" } },
        { primitive: { floatValue: 0 } },
        { primitive: { floatValue: "NaN" } },
        { primitive: { datetime: "2026-01-01T00:00:00.120Z" } },
        { binary: { value: "+/8=", tag: "msgpack" } },
        { noneType: {} }
      ].map((scalar, index) => ({ name: `input${index}`, parameter: { default: { scalar } } }))
    }
  }
}
