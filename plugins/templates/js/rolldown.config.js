// For the bundler in jco: the host provides these modules.
export default { external: /^epilogue:/ };
