FROM default
# Each native program is named, for this machine alone: as optional packages they would come
# several times over. Two of the packages need a newer Node than Debian's, so Bun runs those.
RUN <<'END'
set -eu
arch=$(node -p process.arch)
case $arch in
    x64) opencode=x64-baseline bun=x64 ;;
    *) opencode=$arch bun=aarch64 ;;
esac
mkdir /opt/agents
cd /opt/agents
npm install --omit=optional --ignore-scripts --no-audit --no-fund --loglevel=error \
    --cache /tmp/npm \
    "@anthropic-ai/claude-code-linux-$arch@2.1.358" \
    @agentclientprotocol/claude-agent-acp@0.101.0 \
    "codex-native@npm:@openai/codex@0.172.0-linux-$arch" \
    @agentclientprotocol/codex-acp@2.13.0 \
    "opencode-linux-$opencode@1.19.5" \
    @earendil-works/pi-coding-agent@1.10.0 \
    pi-acp@0.0.34 \
    @google/gemini-cli@0.72.0 \
    "@github/copilot-linux-$arch@1.0.102" \
    "@oven/bun-linux-$bun@1.5.0"
rm -r /tmp/npm

cd /usr/local/bin
all=/opt/agents/node_modules
ln -s "$all/@anthropic-ai/claude-code-linux-$arch/claude" "$all"/codex-native/vendor/*/bin/codex \
    "$all/@github/copilot-linux-$arch/copilot" \
    "$all/@oven/bun-linux-$bun/bin/bun" "$all/.bin/gemini" "$all/.bin/codex-acp" "$all/.bin/pi-acp" .
for name in claude-agent-acp pi; do
    printf '#!/bin/sh\nexec bun --no-env-file --config=/dev/null %s "$@"\n' "$all/.bin/$name" > $name
done
# OpenCode draws with pwritev, and writes plainly only after ESPIPE. gVisor's terminals say EINVAL.
cc -x c -o opencode -DPROGRAM="\"$all/opencode-linux-$opencode/bin/opencode\"" - <<'SOURCE'
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int count, char **words) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pwritev, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, STDOUT_FILENO, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ESPIPE),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    if (isatty(STDOUT_FILENO) && pwrite(STDOUT_FILENO, "", 1, 0) < 0 && errno == EINVAL) {
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
    }
    execv(PROGRAM, words);
    return 127;
}
SOURCE
chmod 755 ./*
END
ENV CLAUDE_CODE_EXECUTABLE=/usr/local/bin/claude CODEX_PATH=/usr/local/bin/codex
