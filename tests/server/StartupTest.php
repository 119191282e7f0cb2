<?php

namespace Yoke\Tests;

use PHPUnit\Framework\Attributes\DataProvider;

/** From the command to the first request, and every way of not getting there. */
final class StartupTest extends ServerTestCase
{
    private const IDENTITY = 'echo json_encode([posix_geteuid(), posix_getegid(), getenv("USER"), getenv("HOME")]);';

    public static function refusals(): iterable
    {
        yield 'a bad value' => [['env' => ['PHP_WORKERS' => 'many']], 'PHP_WORKERS is "many", but must be N, or MIN:MAX'];
        yield 'nothing to serve' => [['env' => ['WORKER_MODE_ENABLED' => null, 'ENTRY_FILE' => null, 'DOCUMENT_ROOT' => 'false']], 'DOCUMENT_ROOT=false requires ENTRY_FILE'];
        yield 'classic mode without its root' => [['env' => ['WORKER_MODE_ENABLED' => null, 'ENTRY_FILE' => null, 'DOCUMENT_ROOT' => 'gone']], 'DOCUMENT_ROOT is .*gone.*does not exist'];
        yield 'no entry' => [['env' => ['ENTRY_FILE' => null]], 'WORKER_MODE_ENABLED=true requires ENTRY_FILE to be set'];
        yield 'not PHP' => [['env' => ['ENTRY_FILE' => 'index.html']], 'WORKER_MODE_ENABLED=true requires a \.php ENTRY_FILE'];
        yield 'a missing entry' => [['env' => ['ENTRY_FILE' => 'worker.php']], 'public/worker\.php", which does not exist.*DOCUMENT_ROOT'];
        yield 'a folder as entry' => [['env' => ['ENTRY_FILE' => '../a.php'], 'files' => ['a.php/b' => '']], 'which is not a file'];
        yield 'a missing root' => [['env' => ['DOCUMENT_ROOT' => 'web']], 'DOCUMENT_ROOT is ".*/web", which does not exist'];
        yield 'a missing php.ini' => [['args' => ['--php-ini', 'my.ini']], '/my\.ini", which does not exist'];
        yield 'a missing TMPDIR' => [['env' => ['TMPDIR' => '{dir}/none']], 'TMPDIR is ".*/none", which does not exist'];
        yield 'a missing engine' => [['env' => ['PHP_ENGINE' => '{dir}/none']], 'Cannot run the engine.*No such file.*PHP_ENGINE'];
        yield 'a script as engine' => [['env' => ['PHP_ENGINE' => '{dir}/worker.php']], 'not an executable file'];
        yield 'an unknown user' => [['args' => ['--user', 'no-such-user']], 'no user "no-such-user".*--user'];
        yield 'an unknown group' => [['args' => ['--user', 'root:no-such-group']], 'no group "no-such-group"'];
        yield 'a guard that we lack' => [['env' => ['RATE_LIMIT' => '100']], 'RATE_LIMIT is set, but Yoke has no'];
        yield 'a deny file' => [['files' => ['public/.oxphpdeny' => "/admin\n"]], '\.oxphpdeny exists, but Yoke has no deny rules'];
        yield 'a socket in no folder' => [['env' => ['LISTEN_ADDR' => 'unix:{dir}/a/b']], 'Cannot listen on unix:.*Create its folder'];
        yield 'a long socket path' => [['env' => ['CONTROL_SOCKET' => str_repeat('x', 108)]], 'CONTROL_SOCKET .* up to 107 bytes'];
        yield 'an unknown kind of state' => [['env' => ['WORKER_KEEP' => 'timzone']], 'WORKER_KEEP.*timzone'];
        yield 'a parse error' => [['script' => '<?php function {'], 'syntax error.*worker\.php'];
        yield 'an exception' => [['script' => '<?php throw new Exception("database is down");'], 'database is down'];
        yield 'exit in the bootstrap' => [['script' => '<?php exit(3);'], 'oxphp_worker'];
        yield 'no loop' => [['script' => '<?php $unused = 1;'], 'oxphp_worker'];
        yield 'a crash' => [['script' => '<?php posix_kill(getmypid(), 9);'], 'kill|signal'];
        yield 'a hang' => [
            ['script' => Script::worker('', 'gate();'), 'env' => ['WORKER_BOOT_TIMEOUT_SECONDS' => 1]],
            'WORKER_BOOT_TIMEOUT_SECONDS',
        ];
    }

    /** @dataProvider refusals */
    #[DataProvider('refusals')]
    public function testStartUpStopsWithOneMessage(array $options, string $pattern): void
    {
        $options['env'] = ($options['env'] ?? []) + ['PHP_WORKERS' => 3];
        $this->assertRefused($pattern, $this->runToExit(...$options));
    }

    public function testADefineThatIsNotIniSyntax(): void
    {
        $result = $this->runToExit(args: ['-d', 'a=b|(']);

        $this->assertSame(1, $result->exitCode);
        $this->assertCount(1, $result->logs('given with -d is not valid', 'ERROR'));
        $this->assertStringContainsString('syntax error', $result->stderr);
    }

    public function testAnUnreadableEntryFile(): void
    {
        $folder = new Folder();
        $entry = $folder->write('secret.php', Script::worker(''), 0);
        $result = $this->runToExit(env: ['ENTRY_FILE' => $entry], folder: $folder);
        $this->assertRefused('secret\.php", which the user .* cannot read: change its permissions', $result);
    }

    public function testAPortInUse(): void
    {
        $taken = stream_socket_server('tcp://127.0.0.1:0');
        $address = stream_socket_get_name($taken, false);
        foreach (['LISTEN_ADDR', 'INTERNAL_ADDR'] as $name) {
            $result = $this->runToExit(env: [$name => $address]);
            $this->assertRefused("Cannot listen on $address: Address already in use.*stop it, or choose another $name", $result);
        }
    }

    public function testAPortCanBeUsedAgainAtOnce(): void
    {
        $first = $this->worker('echo 1;');
        $first->connect()->sendRequest('GET', '/', ['Connection' => 'close'])->readToClose();
        $first->stop();
        $this->assertResponse(200, '2', $this->worker('echo 2;', env: ['LISTEN_ADDR' => $first->address])->get());
    }

    public function testIpv6(): void
    {
        $this->requireIpv6();
        $server = $this->worker('echo $_SERVER["REMOTE_ADDR"];', env: ['LISTEN_ADDR' => '[::1]:0']);
        $this->assertMatchesRegularExpression('/^\[::1\]:[1-9]\d*$/', $server->address);
        $this->assertResponse(200, '::1', $server->get());
    }

    public function testAUnixSocketReplacesOnlyADeadOneAndIsRemovedAtExit(): void
    {
        $folder = new Folder();
        $path = "$folder->path/http.sock";
        fclose(stream_socket_server("unix://$path"));
        $server = $this->worker('echo "ok";', env: ['LISTEN_ADDR' => "unix:$path"]);
        $this->assertRefused('Another program listens there', $this->runToExit(env: ['LISTEN_ADDR' => "unix:$path"]));
        $this->assertResponse(200, 'ok', $server->get());
        $server->stop();
        $this->assertFileDoesNotExist($path);

        $folder->write('http.sock', 'precious');
        $this->assertRefused('not a socket', $this->runToExit(env: ['LISTEN_ADDR' => "unix:$path"]));
        $this->assertSame('precious', $folder->read('http.sock'));
    }

    public function testTheDescriptorLimitIsRaised(): void
    {
        $server = $this->worker('', env: ['MAX_CONNECTIONS' => 500], wrapper: ['prlimit', '--nofile=128:1000']);
        $this->assertMatchesRegularExpression('/open files +1000 /', file_get_contents("/proc/$server->pid/limits"));
    }

    public function testRootBecomesWwwDataAndPhpCannotLookIntoYoke(): void
    {
        $this->requireRoot('only root can change user');
        $account = posix_getpwnam('www-data');
        $server = $this->worker(
            'if ($_GET) { var_export(@file_get_contents("/proc/{$_GET["pid"]}/environ")); return; }' . self::IDENTITY,
            env: ['USER' => 'root', 'HOME' => '/root'],
            wrapper: ['setpriv', '--groups', '0'],
        );
        $this->assertSame([$account['uid'], $account['gid'], 'www-data', $account['dir']], $server->get()->json());
        $this->assertSame(array_fill(0, 4, "{$account['uid']}"), preg_split('/\s+/', Proc::status($server->pid, 'Uid')));
        $this->assertNotContains('0', preg_split('/\s+/', Proc::status($server->pid, 'Groups')));
        $this->assertSame('false', $server->get("/?pid=$server->pid")->body);
    }

    public function testUserByNameOrNumber(): void
    {
        $this->requireRoot('only root can change user');
        $identity = fn ($user) => $this->worker(self::IDENTITY, args: ['--user', $user])->get()->json();
        $nobody = posix_getpwnam('nobody');
        $daemons = posix_getgrnam('daemon')['gid'];
        $this->assertSame([$nobody['uid'], $daemons, 'nobody', $nobody['dir']], $identity('nobody:daemon'));
        $this->assertSame([54321, 54322, '54321', '/'], $identity('54321:54322'));
        $this->assertSame(0, $identity('root')[0]);
        $this->assertRefused('54321 has no account.*54321:GROUP', $this->runToExit(args: ['--user', 54321]));
    }

    public function testOnlyRootCanChooseAUser(): void
    {
        $wrapper = posix_geteuid() === 0 ? ['setpriv', '--reuid=54321', '--regid=54321', '--clear-groups'] : [];
        $this->assertRefused('only root can change user', $this->runToExit(args: ['--user', 'daemon'], wrapper: $wrapper));
    }

    public function testAnEngineInAFolderThatTheUserCannotEnterStillRunsAndReloads(): void
    {
        $this->requireRoot('only root can change user');
        $private = new Folder();
        $engine = $private->write('engine', file_get_contents(getenv('PHP_ENGINE') ?: Build::program('yoke-engine')), 0755);
        chmod($private->path, 0700);
        $server = $this->worker('echo "ok";', env: ['PHP_ENGINE' => $engine]);
        $this->assertSame(0, $server->command('reload')->exitCode);
        $this->assertResponse(200, 'ok', $server->get());
    }

    public function testNothingOutlivesKillNine(): void
    {
        $server = $this->worker('gate();', env: ['PHP_WORKERS' => 3]);
        $pending = $server->begin();
        $server->gate()->waitForArrival();
        $this->assertNotEmpty($server->process->family());
        $server->signal(SIGKILL);
        $this->assertSame(128 + SIGKILL, $server->waitForExit()->exitCode);
        $this->waitUntil(fn () => !$server->process->family(), 'the engine and its workers to die');
    }

    public function testBothSignalsStopItWithTheSameMessages(): void
    {
        foreach ([SIGTERM, SIGINT] as $signal) {
            $messages = array_column($this->worker('')->stop($signal)->logs(), 'message');
            $this->assertSame([
                'Server listening',
                'Received shutdown signal, draining connections',
                'Draining in-flight connections',
                'All connections drained',
                'Server stopped',
            ], array_slice($messages, -5));
        }
    }

    public function testASignalDuringBootStopsItWithoutWaitingForTheBootstrap(): void
    {
        $server = $this->launch(Script::worker('', 'gate();'), env: ['DRAIN_TIMEOUT_SECONDS' => 600]);
        $server->gate()->waitForArrival();
        $this->assertSame([], $server->stop()->logs('~^Server listening~'));
    }

    public function testAnIdleServerNeedsNoDrainWindow(): void
    {
        $server = $this->worker('', after: 'note("after");', env: ['DRAIN_TIMEOUT_SECONDS' => 0]);
        $this->assertSame([], $server->stop()->logs('', 'WARN'));
        $this->assertSame(['after'], $server->notes());
    }

    public function testAClientThatReadsNothingCannotHoldUpTheExit(): void
    {
        $server = $this->worker('echo str_repeat("x", 32 << 20); note("sent");', env: ['DRAIN_TIMEOUT_SECONDS' => 0]);
        $server->expectLog('Drain timeout reached', 'WARN', 1)->expectLog('Forcing shutdown', 'WARN', 1);
        $unread = $server->begin();
        $server->waitForNotes();
        $this->assertSame([], $server->stop()->logs('All connections drained'));
    }

    public function testCtrlCAgainEndsTheDrain(): void
    {
        $server = $this->worker('gate();', env: ['DRAIN_TIMEOUT_SECONDS' => 600]);
        $server->expectLog('Drain timeout reached', 'WARN', 1)->allowLog('cancelled');
        $pending = $server->begin();
        $server->gate()->waitForArrival();
        $this->waitUntil(function () use ($server) {
            $server->signal(SIGINT);
            return $server->logs('Drain timeout reached');
        });
        $this->assertSame(503, $pending->read()->status);
        $this->assertSame(0, $server->waitForExit()->exitCode);
    }

    private function assertRefused(string $pattern, Result $result): void
    {
        $alarms = array_values(array_filter($result->logs(), fn ($line) => $line->isAlarming()));
        $this->assertSame([1, ['ERROR'], ''], [$result->exitCode, array_column($alarms, 'level'), $result->stderr]);
        $this->assertMatchesRegularExpression("~$pattern~si", $alarms[0]->fields['error']);
        $this->assertSame([], $result->logs('~^Server listening~'));
    }
}
