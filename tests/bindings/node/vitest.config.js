// The package is loaded by Node itself, as in an application.
export default {
  test: { testTimeout: 60_000, server: { deps: { external: [/build\/node\/lib/] } } },
};
