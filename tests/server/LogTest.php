<?php

namespace Yoke\Tests;

/** What reaches standard output, in which form, and what happens when nobody reads it. */
final class LogTest extends ServerTestCase
{
    public function testLinesAreJsonWithUtcTimestampsWhateverPhpLogs(): void
    {
        $server = $this->worker('trigger_error("a\n\"b\"\xff\e", E_USER_WARNING);', env: ['TZ' => 'Asia/Tokyo']);
        $before = time();
        $server->get();
        $line = $server->waitForLog('~^PHP: ~', 'WARN');
        $this->assertStringContainsString("a\n\"b\"\u{fffd}\e", $line->message);
        $this->assertMatchesRegularExpression('/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z$/', $line->timestamp);
        $this->assertContains(strtotime($line->timestamp), range($before, time()));
    }

    public function testATerminalGetsText(): void
    {
        $command = Build::program() . ' serve --workers none';
        $result = Process::run(['script', '--quiet', '--return', '--command', $command, '/dev/null']);
        $this->assertMatchesRegularExpression('/^\S+Z ERROR config error: --workers is "none"/', $result->stdout);
    }

    public function testTextFormAppliesToPhpsLinesAndEscapesThem(): void
    {
        $server = $this->launch(
            Script::worker('', 'trigger_error("one\n\e[2Jtwo", E_USER_WARNING);'),
            env: ['LOG_FORMAT' => 'text'],
        )->allowLog('', 'INVALID');
        $server->waitForLog('~^\S+Z INFO  Server listening addr=127\.0\.0\.1:\d+$~');
        $this->assertCount(1, $server->logs('~^\S+Z WARN  PHP: .*one\\\\n\\\\u001b\[2Jtwo ~'));
    }

    public function testTheLevelFiltersAllButTheAccessLog(): void
    {
        $server = $this->launch(
            Script::worker('trigger_error("careful", E_USER_WARNING);'),
            env: ['LOG_LEVEL' => 'error', 'ACCESS_LOG' => 'all', 'LISTEN_ADDR' => 'unix:{dir}/http.sock'],
        );
        $this->waitUntil(fn () => Client::canConnect("$server->dir/http.sock"));
        $server->connect("$server->dir/http.sock")->get();
        $this->assertSame(['request completed'], array_column($server->stop()->logs(), 'message'));
    }

    public function testABlockedPipeStallsNoRequestAndTheLossIsReported(): void
    {
        [$server, $pipe] = $this->serverWithUnreadLog();
        $seen = '';
        $this->waitUntil(function () use ($pipe, &$seen) {
            for ($reads = 0; $reads < 1000 && ($piece = fread($pipe, 65536)) !== ''; $reads++) {
                $seen .= $piece;
            }
            return preg_match('/were dropped.*\n/', $seen);
        });
        $lines = LogLine::parseAll($seen);
        $this->assertSame([], LogLine::select($lines, '', 'INVALID'));
        $this->assertGreaterThan(0, LogLine::select($lines, 'were dropped', 'WARN')[0]->fields['dropped']);
    }

    public function testABlockedPipeDoesNotKeepItFromExiting(): void
    {
        [$server, $pipe] = $this->serverWithUnreadLog();
        $this->assertSame(0, $server->stop()->exitCode);
    }

    public function testAClosedPipeIsSurvived(): void
    {
        [$server, $pipe] = $this->serverWithUnreadLog();
        fclose($pipe);
        $this->assertResponse(200, 'ok', $server->connect("$server->dir/http.sock")->get());
        $this->assertSame(0, $server->stop()->exitCode);
    }

    /** Returns a server that has logged more than its buffers hold, and the pipe that it writes to. */
    private function serverWithUnreadLog(): array
    {
        $folder = new Folder();
        posix_mkfifo("$folder->path/log", 0600);
        $pipe = fopen("$folder->path/log", 'r+');
        stream_set_blocking($pipe, false);
        stream_set_read_buffer($pipe, 0);
        $server = $this->launch(
            Script::worker('error_log(str_repeat("x", 10_000)); echo "ok";'),
            env: ['ACCESS_LOG' => 'all', 'LISTEN_ADDR' => 'unix:{dir}/http.sock'],
            wrapper: ['sh', '-c', 'exec "$@" > log 2>&1', 'sh'],
            folder: $folder,
        );
        $this->waitUntil(fn () => Client::canConnect("$folder->path/http.sock"));
        $client = $server->connect("$folder->path/http.sock");
        $bodies = array_map(fn () => $client->get('/' . str_repeat('p', 4000))->body, range(1, 800));
        $this->assertSame(['ok' => 800], array_count_values($bodies));
        return [$server, $pipe];
    }
}
