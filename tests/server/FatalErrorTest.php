<?php

namespace Yoke\Tests;

use PHPUnit\Framework\Attributes\DataProvider;

final class FatalErrorTest extends FatalCase
{
    private const FILES = [
        'dies.php' => '<?php $own = $payload; fatal();',
        'nests.php' => '<?php $outer = $payload; require "dies.php";',
        'broken.php' => '<?php foreach ([] as $item) { try { break 2; } finally {} }',
    ];

    /** Each holds $payload in some way. */
    private const PLACES = [
        'the handler' => 'fatal();',
        'silenced code' => '@fatal();',
        'nested includes' => 'require "nests.php";',
        'eval' => 'eval(\'$own = $payload; fatal();\');',
        'a closure' => '(function () use ($payload) { fatal(); })();',
        'a generator' => 'foreach ((function () use ($payload) { yield 1; fatal(); })() as $item);',
        'a delegating generator' => '$inner = fn () => yield fatal($payload); (fn () => yield from $inner())()->current();',
        'beside a suspended generator' => '$inner = fn () => yield $payload; $outer = (fn () => yield from $inner())(); $outer->current(); fatal();',
        'nested Fibers' => '(new Fiber(fn () => (new Fiber(fn ($own) => fatal()))->start($payload)))->start();',
        'beside a suspended Fiber' => '$fiber = new Fiber(fn ($own) => Fiber::suspend()); $fiber->start($payload); fatal();',
        'a Fiber that has parked' => '(new Fiber(function ($own) { oxphp_usleep(1); fatal(); }))->start($payload);',
        'a destructor' => 'new OnDestruct(fatal(...));',
        'a finally block' => 'try { throw new Exception(); } finally { fatal(); }',
        'an interpolated string' => '$fatal = "fatal"; echo "a{$payload}b{$fatal()}c";',
        'an autoloader' => 'new Dies();',
        'an output handler' => 'ob_start(fn () => fatal()); echo "text"; ob_end_flush();',
        'the last output handler' => 'ob_start(fn () => fatal()); echo "text";',
        'a header callback' => 'header_register_callback(fatal(...)); echo "text";',
        'an error handler' => 'set_error_handler(fn () => fatal()); echo $undefined;',
        'an exception handler' => 'set_exception_handler(fn () => fatal()); throw new Exception();',
        'unserialize' => 'unserialize(\'a:1:{i:0;O:4:"Dies":0:{}}\');',
        'a constant expression' => '(fn ($default = new Dies()) => null)();',
        'the compiler' => 'require_once "broken.php";',
        'a shutdown function' => 'register_shutdown_function(fn () => fatal($payload));',
        'a superglobal\'s destructor' => '$_GET["late"] = new OnDestruct(fatal(...));',
        'a session write' => 'session_set_save_handler(new DyingSessions(), false); session_start();',
    ];

    public function testAFatalErrorEndsItsRequestAloneAndLeavesNothing(): void
    {
        $server = $this->routes(
            array_map(fn ($code) => 'register_shutdown_function("note", "shutdown"); $payload = megabytes(1);' . $code, self::PLACES),
            boot: '$witness = new Witness("bootstrap"); spl_autoload_register(fn () => fatal());
                class DyingSessions extends SessionHandler { function write($id, $data): bool { fatal(); } }',
            files: self::FILES,
        );
        $deaths = 3 * count(self::PLACES);
        $life = $this->assertHealthy($server->expectLog('~^PHP: Cannot (redeclare|.break)~', 'ERROR', times: $deaths));
        $neighbour = $this->parkNeighbour($server);

        foreach (array_keys(self::PLACES) as $place) {
            for ($round = 0, $memory = []; $round < 3; $round++) {
                $this->assertSame(500, $server->get('/' . rawurlencode($place))->status, $place);
                $this->assertSame($life, $this->assertHealthy($server, $place), $place);
                $memory[] = (int) $server->get('/memory')->body;
            }
            $this->assertLessThan(32 << 10, $memory[2] - $memory[0], $place);
        }
        $this->assertSame(self::HEALTHY, $this->releaseNeighbour($server, $neighbour)->json());
        $this->assertSame([], preg_grep('~/sessions/~', Proc::descriptors($server->workerPids()[0])));
        $server->stop();
        $this->assertSame([...array_fill(0, $deaths, 'shutdown'), 'neighbour', 'bootstrap'], $server->notes());
    }

    public static function damage(): array
    {
        return [
            'the collector' => [
                '$cycle = new OnDestruct(fatal(...)); $cycle->self = $cycle; unset($cycle); gc_collect_cycles();',
                'inside the cycle collector',
            ],
            'linking a class' => ['if (true) { class Half implements Countable {} }', 'while a class was being declared'],
            'linking an anonymous class' => ['new class implements Countable {};', 'while a class was being declared'],
            'compiling a function' => ['function_exists("half") || require "half.php"; half();', 'left declarations behind'],
            'json_encode' => [
                'json_encode(new class implements JsonSerializable { function jsonSerialize(): mixed { fatal(); } });',
                'being encoded or dumped',
            ],
            'a curl callback' => [
                '$curl = curl_init("file://" . __FILE__); curl_setopt($curl, CURLOPT_WRITEFUNCTION, fn () => fatal()); curl_exec($curl);',
                'inside a cURL callback',
                'curl',
            ],
            'putting a setting back' => [
                '$held = new OnDestruct(fatal(...)); @ini_set("assert.callback", "strlen"); @assert_options(ASSERT_CALLBACK, fn () => $held);',
                'ini setting was being put back',
            ],
        ];
    }

    /** @dataProvider damage */
    #[DataProvider('damage')]
    public function testDamageBeyondRepairRecyclesTheWorker(string $code, string $reason, string ...$extensions): void
    {
        $this->requireExtension(...$extensions);
        $files = ['half.php' => '<?php function whole() {} function half() { break; }'];
        $server = $this->routes(['die' => $code], files: $files)->expectLog('PHP: ', 'ERROR', times: 1);
        // libcurl refuses to free a handle that is inside a callback, and a thread's end does not close its descriptors.
        $server->allowDescriptors($extensions === ['curl'] ? 2 : 0, '~eventfd|socket~');
        $life = $this->assertHealthy($server);
        $this->assertSame(500, $server->get('/die')->status);
        $this->assertNotSame($life, $this->assertHealthy($server));
        $this->assertStringContainsString($reason, $server->waitForLog(self::RECYCLE, 'WARN')->fields['reason']);
        $server->waitForLog('Recycled workers detected');
        $this->assertSame(['scheduled' => 1], $this->recycles($server));
    }

    public function testAFatalErrorInThePeriodicCollectionLeavesThroughTheLoop(): void
    {
        $server = $this->routes(
            ['garbage' => '$cycle = new OnDestruct(fatal(...)); $cycle->self = $cycle;'],
            after: 'note("after the loop");',
        )->expectLog(self::FATAL, 'ERROR', times: 1)->expectLog('inside the cycle collector', 'WARN');
        $this->assertSame(200, $server->get('/garbage')->status);
        $this->assertSame(['after the loop'], $server->waitForNotes());
        $this->assertHealthy($server);
    }

    public function testOnlyTheDeadRequestsObjectsLoseTheirDestructors(): void
    {
        $server = $this->routes([
            'die' => '$own = new Witness("own"); $shared = $lasting = new Witness("lasting");
                register_shutdown_function(fn () => note([error_get_last()["type"], !new Witness("late")])); fatal();',
            'drop' => '$lasting = null;',
        ], boot: '$lasting = null;')->expectLog(self::FATAL, 'ERROR', times: 1);
        $server->get('/die');
        $server->get('/drop');
        $this->assertSame(['late', [E_ERROR, false], 'lasting'], $server->notes());
    }

    public function testALastingObjectKeepsItsMagicPropertiesAfterAFatalErrorInThem(): void
    {
        $server = $this->routes(
            ['read' => 'echo $lazy->outer;'],
            boot: '$lazy = new class { function __get($name) {
                return $name === "outer" ? $this->inner : (isset($_GET["die"]) ? fatal() : "value");
            } };',
        )->expectLog(self::FATAL, 'ERROR', times: 1);
        $this->assertSame(500, $server->get('/read?die')->status);
        $this->assertResponse(200, 'value', $server->get('/read'));
    }

    public function testACallThatCatchesAFatalErrorCarriesOnWithItsVariables(): void
    {
        $this->requireExtension('Zend OPcache');
        $server = $this->routes(
            ['compile' => '$own = uniqid(); foreach ([$own] as $item) { @opcache_compile_file("broken.php"); } note($own === $item);'],
            files: self::FILES,
        )->expectLog("PHP: Cannot 'break'", 'ERROR');
        $server->get('/compile');
        $this->assertSame([true], $server->notes());
        $this->assertHealthy($server);
    }

    public function testTheStatusIs500WithErrorsDisplayedAndAfterOutput(): void
    {
        $server = $this->routes(['die' => 'echo "before"; fatal();'], ini: ['display_errors' => 1]);
        $response = $server->expectLog(self::FATAL, 'ERROR', times: 1)->get('/die');
        $this->assertSame(500, $response->status);
        $this->assertStringStartsWith("before\nFatal error: Cannot redeclare", $response->body);
    }

    public function testAnExceptionWhoseDestructorThrowsForEverIsGivenUp(): void
    {
        $server = $this->routes(
            ['throw' => 'throw new Endless();'],
            boot: 'class Endless extends Exception { function __destruct() { if (oxphp_is_worker() && $_GET) { throw new Endless(); } } }',
        )->expectLog('PHP: Uncaught Endless', 'ERROR');
        $life = $this->assertHealthy($server);
        $this->assertSame(500, $server->get('/throw?on')->status);
        $this->assertSame($life, $this->assertHealthy($server));
    }
}
