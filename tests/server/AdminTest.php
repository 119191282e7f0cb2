<?php

namespace Yoke\Tests;

/** `yoke status`, `yoke reload` and their socket. */
final class AdminTest extends ServerTestCase
{
    private ?string $socketFolder = null;

    public function testStatusShowsEachWorkerAndItsOldestRequest(): void
    {
        $server = $this->worker('gate();', env: ['PHP_WORKERS' => 2, 'DOCUMENT_ROOT' => 'false']);
        $pending = $server->begin("/slow/\u{9b}2J%25s\xff?secret=1", ['X-Request-ID' => 'abc']);
        $server->gate()->waitForArrival();

        $result = $server->command('status');
        $this->assertSame([0, ''], [$result->exitCode, $result->stderr]);
        $this->assertStringContainsString("pid $server->pid, serving on $server->address,", $result->stdout);
        $this->assertStringContainsString("1 in all, 1 in flight, 0 queued", $result->stdout);
        $this->assertSame(['0', '1'], array_column($this->rows($result), 'ID'));
        $rows = array_column($this->rows($result), null, 'STATE');
        $this->assertSame(['0', '-'], [$rows['idle']['IN-FLIGHT'], $rows['idle']['OLDEST-REQUEST']]);
        $this->assertSame("GET /slow/\u{fffd}2J%25s\u{fffd} (abc)", $rows['busy']['OLDEST-REQUEST']);
        $this->assertMatchesRegularExpression('/^\d+\.\ds$/', $rows['busy']['AGE']);
        $this->assertContains((int) $rows['busy']['PID'], $server->workerPids());
    }

    public function testStatusShowsTaskWorkersButDoesNotCountThem(): void
    {
        $server = $this->worker('oxphp_async_await(oxphp_async(fn () => gate()));', env: ['ASYNC_WORKERS' => 1, 'ASYNC_BOOTSTRAP' => 'helpers.php']);
        $pending = $server->allowTaskDescriptors(2)->begin('/', ['X-Request-ID' => 'abc']);
        $server->gate()->waitForArrival();

        $this->waitUntil(fn () => array_column($this->rows($server->command('status')), 'STATE', 'ID') === [0 => 'busy', 'task' => 'busy']);
        $result = $server->command('status');
        $this->assertStringContainsString('1 in flight, 0 queued', $result->stdout);
        $this->assertStringContainsString('Workers: 1 serving, 0 booting', $result->stdout);
        $this->assertMatchesRegularExpression('~^task .*/worker\.php:\d+ \(abc\)$~', $this->rows($result)[1]['OLDEST-REQUEST']);
        $this->assertContains((int) $this->rows($result)[1]['PID'], $server->workerPids());
    }

    public function testReloadWaitsForTheNewCodeAndStatusShowsWhatDrains(): void
    {
        $server = $this->worker('gate(); echo "old";');
        $pending = $server->begin();
        $server->gate()->waitForArrival();
        $server->folder->write('worker.php', Script::worker('echo "new";', 'gate("boot");'));

        $reload = $this->spawn([Build::program(), 'reload', '--control-socket', "$server->dir/yoke.sock"]);
        $server->gate('boot')->waitForArrival();
        $this->assertSame([2 => 'booting', 1 => 'busy'], $this->statesByGeneration($server));
        $this->assertTrue($reload->isRunning());
        $server->gate('boot')->open();
        $this->assertEquals(new Result(0, "Reloaded\n", ''), $reload->wait());

        $this->assertSame([2 => 'idle', 1 => 'draining'], $this->statesByGeneration($server));
        $this->assertResponse(200, 'new', $server->get());
        $server->gate()->open();
        $this->assertResponse(200, 'old', $pending->read());
    }

    public function testAFailedReloadGivesPhpsErrorAsText(): void
    {
        $server = $this->worker('echo "old";')->expectLog('Reload failed', 'ERROR');
        $server->folder->write('worker.php', '<?php throw new Exception("no \e[2J database");');
        $result = $server->command('reload');
        $this->assertSame([1, ''], [$result->exitCode, $result->stdout]);
        $this->assertStringContainsString("no \u{fffd}[2J database", $result->stderr);
        $this->assertResponse(200, 'old', $server->get());
    }

    public function testAReloadGoesOnWhenItsCommandIsKilled(): void
    {
        $server = $this->worker('echo "old";');
        $server->folder->write('worker.php', Script::worker('echo "new";', 'gate();'));
        $reload = $this->spawn([Build::program(), 'reload'], ['CONTROL_SOCKET' => "$server->dir/yoke.sock"]);
        $server->gate()->waitForArrival();
        $reload->kill();
        $server->gate()->open();
        $this->waitUntil(fn () => $server->get()->body === 'new');
    }

    public function testDuringShutdownStatusWorksAndReloadFails(): void
    {
        $server = $this->worker('gate();');
        $pending = $server->begin();
        $server->gate()->waitForArrival();
        $server->signal(SIGTERM);
        $server->waitForLog('Draining in-flight connections active_connections=1 in_flight_requests=1');
        $this->assertStringContainsString('shutting down on', $server->command('status')->stdout);
        $this->assertEquals(new Result(1, '', "yoke: Reload failed: the server is shutting down\n"), $server->command('reload'));

        $server->gate()->open();
        $this->assertSame(0, $server->waitForExit()->exitCode);
        $this->assertFileDoesNotExist("$server->dir/yoke.sock");
        $result = $server->command('status');
        $this->assertSame(1, $result->exitCode);
        $this->assertStringContainsString("Cannot reach a server at $server->dir/yoke.sock", $result->stderr);
    }

    public function testTheSocketIsPrivateAndOnlyADeadOneIsReplaced(): void
    {
        $first = $this->worker('');
        $env = ['CONTROL_SOCKET' => "$first->dir/yoke.sock"];
        $this->assertSame([0600, posix_geteuid()], [fileperms($env['CONTROL_SOCKET']) & 0777, fileowner($env['CONTROL_SOCKET'])]);

        $refused = $this->runToExit(env: $env);
        $this->assertSame(1, $refused->exitCode);
        $this->assertCount(1, $refused->logs('choose another CONTROL_SOCKET', 'ERROR'));
        $this->assertStringContainsString("pid $first->pid,", $first->command('status')->stdout);

        $first->signal(SIGKILL);
        $first->waitForExit();
        $second = $this->worker('', env: $env);
        $this->assertStringContainsString("pid $second->pid,", $first->command('status')->stdout);
    }

    public function testCommandsFindAUsersOnlyServerAndTellSeveralApart(): void
    {
        $asUser = $this->freshUser();
        $start = fn ($env = []) => $this->worker('', env: $env + ['CONTROL_SOCKET' => null], wrapper: $asUser);
        $status = fn (...$args) => Process::run([...$asUser, Build::program(), 'status', ...$args]);
        $this->assertStringContainsString('No running server', $status()->stderr);

        $first = $start();
        $this->assertSame("$this->socketFolder/$first->address.sock", $first->waitForLog('Control socket')->fields['path']);
        $this->assertStringContainsString("pid $first->pid,", $status()->stdout);

        $second = $start(['LISTEN_ADDR' => 'unix:http.sock']);
        $this->assertSame(1, $status()->exitCode);
        $this->assertStringContainsString('Several servers are running', $status()->stderr);
        $this->assertStringContainsString("pid $first->pid,", $status('--listen', $first->address)->stdout);
        $this->assertStringContainsString("pid $second->pid,", $status('--listen', "unix:$second->dir/http.sock")->stdout);

        $first->signal(SIGKILL);
        $first->waitForExit();
        $this->assertStringContainsString("pid $second->pid,", $status()->stdout);
        $this->assertSame(1, $status('--listen', $first->address)->exitCode);
    }

    public function testASuccessorStartsWhileItsPredecessorDrains(): void
    {
        $asUser = $this->freshUser();
        $old = $this->worker('gate();', env: ['CONTROL_SOCKET' => null], wrapper: $asUser);
        $pending = $old->begin();
        $old->gate()->waitForArrival();
        $old->signal(SIGTERM);
        $this->waitUntil(fn () => @stream_socket_server("tcp://$old->address"), 'the port to be free');

        $new = $this->worker('', env: ['CONTROL_SOCKET' => null, 'LISTEN_ADDR' => $old->address], wrapper: $asUser);
        $old->gate()->open();
        $this->assertSame(0, $old->waitForExit()->exitCode);
        $status = Process::run([...$asUser, Build::program(), 'status', '--listen', $old->address]);
        $this->assertStringContainsString("pid $new->pid,", $status->stdout);
    }

    public function testAFolderThatSomeoneElseMadeIsNotUsed(): void
    {
        $asUser = $this->freshUser();
        mkdir($this->socketFolder);
        chmod($this->socketFolder, 0777);
        $server = $this->worker('echo "ok";', env: ['CONTROL_SOCKET' => null], wrapper: $asUser);
        $server->expectLog('set CONTROL_SOCKET', 'WARN', 1);
        $this->assertResponse(200, 'ok', $server->get());
        $this->assertSame([], glob("$this->socketFolder/*"));
    }

    protected function tearDown(): void
    {
        parent::tearDown();
        if ($this->socketFolder !== null && is_dir($this->socketFolder)) {
            array_map('unlink', glob("$this->socketFolder/*"));
            rmdir($this->socketFolder);
        }
    }

    /** A wrapper that runs a command as a user who has no other server, so that defaults lead only to the test's. */
    private function freshUser(): array
    {
        $this->requireRoot('the test needs a user of its own');
        do {
            $uid = random_int(40000, 59999);
            $folder = "/tmp/yoke-$uid";
        } while (posix_getpwuid($uid) || file_exists($folder));
        $this->socketFolder = $folder;
        return ['setpriv', "--reuid=$uid", "--regid=$uid", '--clear-groups'];
    }

    private function rows(Result $status): array
    {
        $lines = explode("\n", explode("\n\n", $status->stdout)[1], -1);
        $cells = array_map(fn ($line) => preg_split('/ +/', trim($line), 10), $lines);
        return array_map(fn ($row) => array_combine($cells[0], $row), array_slice($cells, 1));
    }

    private function statesByGeneration(Server $server): array
    {
        return array_column($this->rows($server->command('status')), 'STATE', 'GENERATION');
    }
}
