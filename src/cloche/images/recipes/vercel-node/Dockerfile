FROM default
# Node's own build, as npm has it. Debian's npm works only with Debian's Node.
RUN <<'END'
set -eu
package=node-linux-$(node -p process.arch)
runtime=/vercel/runtimes/@RUNTIME@
mkdir -p $runtime/lib $runtime/bin
cd $runtime/lib
npm install --ignore-scripts --no-audit --no-fund --no-bin-links --loglevel=error \
    --cache /tmp/npm "$package@@VERSION@" npm@11 pnpm@10
rm -r /tmp/npm
cd ../bin
mv "../lib/node_modules/$package/bin/node" .
ln -s ../lib/node_modules/npm/bin/npm-cli.js npm
ln -s ../lib/node_modules/npm/bin/npx-cli.js npx
ln -s ../lib/node_modules/pnpm/bin/pnpm.cjs pnpm
chmod 755 node npm npx pnpm
ln -s $runtime/bin/* /usr/local/bin
chown 1000:1000 /vercel
END
