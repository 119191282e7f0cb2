<?php

namespace Yoke\Tests;

use PHPUnit\Framework\TestCase;

/**
 * The base of every test of the real binary.
 *
 *     $server = $this->worker('echo $greeting, $_GET["name"];', boot: '$greeting = "Hi ";');
 *     $this->assertSame('Hi Ada', $server->get('/?name=Ada')->body);
 *
 *     $server = $this->worker('gate(park: true); echo "done";', env: ['PHP_WORKERS' => 2]);
 *     $pending = $server->begin('/');
 *     $server->gate()->waitForArrival()->open();
 *     $this->assertSame('done', $pending->read()->body);
 *
 * `...$options` are the named arguments of Server's constructor: env, ini, files, args, wrapper and folder.
 *
 * After the test each server is stopped, and the test fails on a leaked descriptor or process, an exit code other
 * than 0, or a WARN, ERROR, non-JSON or stderr line that it did not declare (Server::expectLog() and its neighbours).
 *
 * A data provider must be static, and named by both the annotation (PHPUnit 9) and the attribute (PHPUnit 11).
 */
abstract class ServerTestCase extends TestCase
{
    /** @var Server[] */
    private array $servers = [];
    /** @var Process[] */
    private array $processes = [];
    private string $transcripts = '';

    /** Serves a handler's body. `boot` runs before the loop and `after` once it ends; all can use helpers.php. */
    protected function worker(string $handler, string $boot = '', string $after = '', mixed ...$options): Server
    {
        return $this->server(Script::worker($handler, $boot, $after), ...$options);
    }

    /** Serves a whole entry script. */
    protected function server(string $script, mixed ...$options): Server
    {
        return $this->launch($script, ...$options)->waitUntilReady();
    }

    /** Serves files in classic mode. Their names start from the document root, and each .php file gets an opening tag. */
    protected function classic(array $files, array $env = [], mixed ...$options): Server
    {
        $public = [];
        foreach ($files as $name => $text) {
            $public["public/$name"] = str_ends_with($name, '.php') ? "<?php $text" : $text;
        }
        $options['ini']['auto_prepend_file'] ??= '{dir}/helpers.php';
        return $this->server('', ...$options, env: $env + Server::CLASSIC, files: $public);
    }

    /** Starts yoke without waiting for it to listen. */
    protected function launch(string $script, mixed ...$options): Server
    {
        return $this->servers[] = new Server($script, ...$options);
    }

    /** Runs a server that should not get past start-up. Its output and exit code are the test's to judge. */
    protected function runToExit(?string $script = null, mixed ...$options): Result
    {
        return $this->launch($script ?? Script::worker(''), ...$options)->allowLog('')->allowStderr('')->waitForExit();
    }

    /** Runs yoke with these arguments and variables and no others. */
    protected function yoke(array $args, array $env = [], ?string $cwd = null): Result
    {
        return Process::run([Build::program(), ...$args], $env + Build::environment(), $cwd);
    }

    /** Starts another program, which is killed after the test. */
    protected function spawn(array $command, array $env = [], ?string $cwd = null): Process
    {
        return $this->processes[] = new Process($command, $env, $cwd);
    }

    /** Starts an empty Redis and returns the path of its Unix socket. */
    protected function redis(): string
    {
        $socket = (new Folder())->path . '/redis.sock';
        $this->spawn(
            ['redis-server', '--port', 0, '--unixsocket', $socket, '--unixsocketperm', 777, '--save', ''],
            cwd: dirname($socket),
        );
        Wait::until(fn () => Client::canConnect($socket), 'Redis to listen');
        return $socket;
    }

    /** Returns the condition's first truthy result. */
    protected function waitUntil(callable $condition, string $what = 'a condition', ?float $seconds = null): mixed
    {
        $result = Wait::until($condition, $what, $seconds);
        $this->addToAssertionCount(1);
        return $result;
    }

    protected function assertResponse(int $status, string $body, Response $response): void
    {
        $this->assertSame([$status, $body], [$response->status, $response->body]);
    }

    protected function enginePhp(): EnginePhp
    {
        return EnginePhp::get();
    }

    protected function requireExtension(string ...$names): void
    {
        foreach ($names as $name) {
            $this->skipUnless($this->enginePhp()->has($name), "The engine's PHP lacks the $name extension");
        }
    }

    protected function requirePhp(string $minimum): void
    {
        $version = $this->enginePhp()->version;
        $this->skipUnless(version_compare($version, $minimum, '>='), "Needs PHP $minimum; the engine has $version");
    }

    protected function requireForkedWorkers(string $because): void
    {
        $this->skipUnless(!$this->enginePhp()->zts, "This engine's workers are threads: $because");
    }

    protected function requireThreadedWorkers(string $because): void
    {
        $this->skipUnless($this->enginePhp()->zts, "This engine's workers are processes: $because");
    }

    protected function requirePhpAllocator(): void
    {
        $this->skipUnless(getenv('USE_ZEND_ALLOC') !== '0', "Without its own allocator, PHP neither counts nor limits memory");
    }

    protected function requireRoot(string $because): void
    {
        $this->skipUnless(posix_geteuid() === 0, "Needs root: $because");
    }

    protected function requireIpv6(): void
    {
        $this->skipUnless((bool) @stream_socket_server('tcp://[::1]:0'), 'This machine has no IPv6 loopback');
    }

    protected function skipUnless(bool $condition, string $reason): void
    {
        if (!$condition) {
            $this->markTestSkipped($reason);
        }
    }

    protected function assertPostConditions(): void
    {
        $faults = array_merge(...array_map(fn ($server) => $server->audit(), $this->servers));
        if ($faults) {
            $this->fail("After the test:\n- " . implode("\n- ", $faults));
        }
    }

    protected function tearDown(): void
    {
        foreach ($this->servers as $server) {
            $this->transcripts .= "\n--- output of yoke $server->pid ---\n" . $server->transcript();
            $server->process->kill();
        }
        array_map(fn ($process) => $process->kill(), $this->processes);
        array_map(fn ($server) => $server->destroy(), $this->servers);
        $this->servers = $this->processes = [];
    }

    protected function onNotSuccessfulTest(\Throwable $t): never
    {
        if (!$t instanceof \PHPUnit\Framework\SkippedTest) {
            $message = new \ReflectionProperty($t instanceof \Exception ? \Exception::class : \Error::class, 'message');
            $message->setValue($t, $t->getMessage() . rtrim($this->transcripts));
        }
        throw $t;
    }
}
