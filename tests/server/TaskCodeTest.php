<?php

namespace Yoke\Tests;

use PHPUnit\Framework\Attributes\DataProvider;

/** What reaches a task worker: a closure's code, and values. */
final class TaskCodeTest extends TaskCase
{
    private const CLASSES = <<<'PHP'
        <?php
        enum Suit: string { case Hearts = 'h'; case Spades = 's'; }
        function twice($x) { return 2 * $x; }
        class Box {
            const SIZE = 3;
            public function __construct(public $content = null, private $secret = 'hidden') {}
            public function peek() { return fn (Box $other) => [$other->secret, self::SIZE, static::class]; }
            public function own() { return fn () => $this->content; }
            public function ownWithin() { return fn () => fn () => $this->content; }
            public static function add($a, $b) { return $a + $b + self::SIZE; }
        }
        class Crate extends Box {}
        PHP;

    private const WITH_CLASSES = [
        'boot' => 'require "classes.php";',
        'env' => ['ASYNC_BOOTSTRAP' => 'classes.php'],
        'files' => ['classes.php' => self::CLASSES],
    ];

    public static function compilers(): array
    {
        $jit = ['opcache.jit_buffer_size' => '16M', 'opcache.jit_hot_loop' => 1, 'opcache.jit_hot_func' => 1];
        return [
            'OPcache' => [[]],
            'no OPcache' => [['opcache.enable' => 0]],
            'tracing JIT' => [['opcache.jit' => 'tracing'] + $jit],
            'function JIT' => [['opcache.jit' => 'function'] + $jit],
        ];
    }

    /** @dataProvider compilers */
    #[DataProvider('compilers')]
    public function testATaskGivesWhatTheClosureGivesInPlace(array $ini): void
    {
        $pairs = $this->answer(<<<'PHP'
            $a = 5; $list = [3, 1, 2]; $text = 'text';
            $closures = [
                fn () => 1, fn () => 2, function () { return 3; }, static fn () => 4,
                fn () => [$a, isset($undefined), $list, "<$text>"],
                function () use ($list, $a) { sort($list); return array_map(fn ($x) => $x * $a, $list); },
                function (int|string $x = PHP_INT_SIZE * Box::SIZE, ?Suit $y = Suit::Spades, (Countable&Traversable)|null $z = new ArrayObject([1]), $w = [Box::SIZE => 'k'], ...$rest): array {
                    return [$x, $y->name, count($z), $w, $rest];
                },
                function () {
                    $seen = [];
                    foreach (['a', 'b', '1', 1, 2, 9] as $key) {
                        switch ($key) { case 'a': $seen[] = 'A'; break; case 'b': case 'c': $seen[] = 'B'; break; default: $seen[] = '?'; }
                        $seen[] = match ($key) { 'a', '1' => 'string', 1, 2 => 'int', default => in_array($key, ['b', 'x'], true) };
                    }
                    return $seen;
                },
                function () {
                    $steps = [];
                    try {
                        try { intdiv(1, count($steps)); } finally { $steps[] = 'finally'; }
                    } catch (TypeError | DivisionByZeroError $e) { $steps[] = [$e->getLine(), basename($e->getFile())]; }
                    return $steps;
                },
                function () { $count = function () { static $n = Box::SIZE; return ++$n; }; return [$count(), $count()]; },
                function () { $squares = function () { for ($i = 0; $i < 4; $i++) yield $i => $i * $i; }; return iterator_to_array($squares()); },
                function () { $f = function ($n) use (&$f) { return $n < 2 ? $n : $f($n - 1) + $f($n - 2); }; return $f(15); },
                function () { for ($x = 0.5, $i = 0; $i < 1000; $i++) $x += $i & 3; preg_match('/(b+)/', 'abbc', $m); return [$x, $m, twice(4), __LINE__]; },
                function (): int { return strrev('x'); },
            ];
            $local = fn ($closure) => (function () use ($closure) { try { return $closure(); } catch (TypeError) { return 'type'; } })();
            $remote = fn ($closure) => is_string($r = task($closure)) && str_contains($r, '[TypeError]') ? 'type' : $r;
            return array_map(fn ($closure) => [$local($closure), $local($closure), $remote($closure), $remote($closure)], $closures);
            PHP, ...self::WITH_CLASSES, ini: $ini);
        $this->assertSame([1, 2, 3, 4], array_column(array_slice($pairs, 0, 4), 2));
        foreach ($pairs as $results) {
            $this->assertSame(array_fill(0, 4, $results[0]), $results);
        }
    }

    /** @dataProvider compilers */
    #[DataProvider('compilers')]
    public function testItsFileIsNeverRunAndMayChangeOrGo(array $ini): void
    {
        $file = fn ($word) => "<?php file_put_contents(__DIR__ . '/runs', '.', FILE_APPEND); return fn () => '$word';";
        $server = $this->pool(
            'opcache_invalidate("code.php", true); return [task($GLOBALS["first"]), task(@include "code.php" ?: fn () => 0)];',
            'function_exists("opcache_invalidate") || eval("function opcache_invalidate() {}"); $first = require "code.php";',
            ini: $ini,
            files: ['code.php' => $file('old'), 'runs' => ''],
        );
        $server->folder->write('code.php', $file('new'));
        $this->assertSame(['old', 'new'], $server->get()->json());
        $this->assertSame('..', $server->folder->read('runs'));
        $server->folder->write('code.php', '<?php return fn () => "gone" . !unlink(__FILE__);');
        $this->assertSame(['old', 'gone'], $server->get()->json());
    }

    public function testValuesArriveUnchanged(): void
    {
        $this->assertSame([], $this->answer(<<<'PHP'
            mt_srand(7);
            $random = function ($depth) use (&$random) {
                $array = [];
                // Not a counting loop, whose variable PHP 8.2's tracing JIT loses here, in the php command too.
                foreach (array_fill(0, $depth > 0 ? mt_rand(0, 5) : 0, null) as $_) {
                    $array[[count($array), mt_rand(-9, 9), chr(mt_rand(0, 255)) . 'k', ''][mt_rand(0, 3)]] = $random($depth - 1);
                }
                return [null, true, false, PHP_INT_MIN, mt_rand(), -0.0, INF, NAN, 0.1 + 0.2, '', "\0\xff", $array, $array, $array, array_values($array)][mt_rand(0, 14)];
            };
            $values = array_map(fn () => $random(4), range(1, 300));
            foreach ([...range(97_000, 98_400, 50), 300_000, 10 << 20] as $length) {
                $values[] = random_bytes($length);
            }
            $differs = fn ($value) => serialize(task(fn ($argument) => [$argument, $value], $value)) !== serialize([$value, $value]);
            return array_keys(array_filter($values, $differs));
            PHP, ini: ['memory_limit' => '256M']));
    }

    public function testAnInstanceMethodCalledThroughItsClassIsRefusedAtTheCall(): void
    {
        $this->assertAllMatch(['*uses $this*', '*uses $this*', 'accepted'], $this->answer(
            'return array_map(fn ($closure) => attempt(fn () => oxphp_async($closure) ? "accepted" : ""), (new Child())->closures());',
            'class Base { function name() {} static function kind() {} }
            class Child extends Base { function closures() { return [fn () => parent::name(), fn () => self::NAME(), fn () => parent::kind()]; } }',
        ));
    }

    public function testArgumentsAreCopiesAndMayBeNamed(): void
    {
        $this->assertSame([[1, 2, 9, ['d' => 4]], [[2], 1], [3, 3]], $this->answer(<<<'PHP'
            $number = 1; $list = [&$number];
            $counter = function () { static $calls = 0; return ++$calls; };
            $counter(); $counter();
            return [
                oxphp_async_await(oxphp_async(fn ($a, $b = 2, $c = 3, ...$rest) => [$a, $b, $c, $rest], 1, c: 9, d: 4)),
                [task(function ($list) { $list[0]++; return $list; }, $list), $number],
                [task($counter), task($counter)],
            ];
            PHP));
    }

    public function testWithABootstrapObjectsEnumsAndClassScopeTravel(): void
    {
        $this->assertSame([true, true, true, '2020-01-03', ['other', 3, 'Crate'], 6, 8], $this->answer(<<<'PHP'
            $box = new Box([Suit::Hearts]);
            $box->content[] = $box;
            return [
                task(fn ($suit) => $suit === Suit::Hearts ? Suit::Spades : null, Suit::Hearts) === Suit::Spades,
                task(fn ($same) => $same === $box && $box->content[1] === $box, $box),
                task(fn () => [new Crate(7)]) == [new Crate(7)],
                task(fn ($day) => $day->modify('+1 day'), new DateTimeImmutable('2020-01-02'))->format('Y-m-d'),
                task((new Crate())->peek(), new Box(secret: 'other')),
                task(Box::add(...), 1, 2),
                task(twice(...), 4),
            ];
            PHP, ...self::WITH_CLASSES));
    }

    public function testWhatAnObjectChoosesToSendIsCheckedAndArrivesAsSerializeHasIt(): void
    {
        $classes = <<<'PHP'
            <?php
            enum Suit { case Hearts; }
            class Packer {
                public static $calls = 0;
                public function __construct(public $content, public $dropped = null) {}
                public function __serialize() { self::$calls++; return [7 => $this->content, 'zero' => 0, 'new' => new ArrayObject([1])]; }
                public function __unserialize($data) { $this->content = $data; }
            }
            class Opener { public function __serialize() { return [[fopen('php://memory', 'r')]]; } }
            class Sleeper {
                public int $unset;
                public function __construct(public $a, protected $b, private $c, public $file = null) {}
                public function __sleep() { $this->file && fclose($this->file); return ['a', 'b', 'c', 'unset']; }
            }
            class Thrower { public function __sleep() { throw new DomainException('no'); } }
            class Endless { public function __serialize() { return [new self()]; } }
            function graph() {
                $plain = (object) ['suit' => Suit::Hearts, 'date' => new DateTimeImmutable('2020-02-02 UTC'), 5 => 0];
                $plain->packer = new Packer([$plain, $plain], tmpfile());
                $plain->sleeper = new Sleeper($plain->packer, 0.5, [null, 'c'], tmpfile());
                $plain->list = [1];
                $plain->list[] = &$plain->list;
                $plain->first = &$plain->second;
                $plain->set = new SplObjectStorage();
                $plain->set[$plain->sleeper] = new SplFixedArray(2);
                return $plain;
            }
            PHP;
        $this->assertAllMatch([
            true,
            1,
            '*the task, with its objects, holds a resource (stream)',
            '*holds a resource (stream)',
            '*holds a resource (stream)',
            '*holds a resource (stream)',
            '*holds an object of class Closure, which cannot be serialised',
            '*failed: its return value holds a resource (stream)',
            'DomainException: no',
            '*nested more than 512 levels deep',
        ], $this->answer(<<<'PHP'
            $expected = print_r(unserialize(serialize(graph())), true);
            Packer::$calls = 0;
            return [
                task(fn ($graph) => print_r($graph, true), graph()) === $expected,
                Packer::$calls,
                task(fn () => 1, new Packer(tmpfile())),
                task(fn () => 1, [(object) [new Opener()]]),
                task(fn () => 1, new Sleeper(1, 2, (object) [tmpfile()])),
                task(fn () => 1, new ArrayObject([tmpfile()])),
                task(fn () => 1, new Packer(fn () => 1)),
                task(fn () => new Opener()),
                task(fn () => 1, new Packer(new Thrower())),
                task(fn () => 1, new Endless()),
            ];
            PHP, ...['files' => ['classes.php' => $classes]] + self::WITH_CLASSES));
    }

    public function testWhatCannotBeSentIsRefusedAtTheCallByName(): void
    {
        $this->assertAllMatch([
            '*argument 2 must not be a resource*(stream)',
            '*argument $file must not be a resource*',
            '*use-vars must not contain resources*: $nested holds a resource (stream)',
            '*argument 1 must not be a resource*',
            '*argument 1 is a non-Shareable object; *Closure, which cannot be serialised',
            '*class@anonymous, which cannot be serialised',
            '*uses $this*',
            '*uses $this*',
            '*captures $count by reference*',
            '*comes from eval()*',
            '*wraps strlen()*',
            '*declares a class*',
            '*declares a named function*',
            '*is a generator*',
            '*argument 1 goes past ASYNC_MAX_PAYLOAD_BYTES (1048576 bytes)',
            '*with its objects, goes past ASYNC_MAX_PAYLOAD_BYTES*',
            '*argument 1 holds itself*',
        ], $this->answer(<<<'PHP'
            $file = fopen('php://memory', 'r'); $nested = [[$file]]; $count = 0; $cycle = []; $cycle[] = &$cycle;
            $start = fn ($closure, ...$args) => attempt(fn () => oxphp_async($closure, ...$args));
            return [
                $start(fn () => 1, 1, $file),
                $start(fn () => 1, file: $file),
                $start(fn () => $nested),
                $start(fn () => 1, new Box([new Box($file)])),
                $start(fn () => 1, fn () => 2),
                $start(fn () => 1, new class {}),
                $start((new Box())->own()),
                $start((new Box())->ownWithin()),
                $start(function () use (&$count) { $count++; }),
                $start(eval('return fn () => 1;')),
                $start(strlen(...)),
                $start(fn () => new class {}),
                $start(function () { function named() {} }),
                $start(fn () => yield 1),
                $start(fn () => 1, str_repeat('x', 1 << 20)),
                $start(fn () => 1, new Box(str_repeat('x', 1 << 20))),
                $start(fn () => 1, $cycle),
            ];
            PHP, ...['env' => ['ASYNC_MAX_PAYLOAD_BYTES' => '1M', 'ASYNC_BOOTSTRAP' => 'classes.php']] + self::WITH_CLASSES));
    }

    public function testWithoutABootstrapOnlyBuiltInsAreThere(): void
    {
        $this->assertAllMatch([
            '*argument 1 is a non-Shareable object; *stdClass, which can be sent only if ASYNC_BOOTSTRAP is set',
            '*failed: its return value holds an object of class stdClass*',
            '*failed: its return value holds a resource (stream)',
            '*failed: its return value goes past ASYNC_MAX_PAYLOAD_BYTES*',
            '*failed: *calls attempt(), which task workers do not have*',
            '*failed: ?Error? Class "Local" not found',
            'unused $this is no obstacle',
            '*failed: ?Error? Cannot access "self" when no class scope is active',
        ], $this->answer(<<<'PHP'
            return [
                task(fn () => 1, new stdClass()),
                task(fn () => new stdClass()),
                task(fn () => tmpfile()),
                task(fn () => str_repeat('x', 70_000)),
                task(fn () => attempt(1)),
                task(fn () => new Local()),
                task((new Local())->closure()),
                task((new Local())->scoped()),
            ];
            PHP, <<<'PHP'
            class Local {
                function closure() { return fn () => 'unused $this is no obstacle'; }
                static function kind() {}
                function scoped() { return fn () => self::kind(); }
            }
            PHP, env: ['ASYNC_MAX_PAYLOAD_BYTES' => '64K']));
    }

    public function testAnObjectWhoseClassTheOtherSideLacksIsAnError(): void
    {
        $this->assertAllMatch(
            ['*failed: *An object of class Local was sent to a worker that cannot load*', '*An object of class Remote was sent*'],
            $this->answer(
                'return [task(fn () => 1, (object) ["inner" => new Local()]), task(fn () => new Remote())];',
                'class Local {}',
                env: ['ASYNC_BOOTSTRAP' => 'remote.php'],
                files: ['remote.php' => '<?php class Remote {}'],
            ),
        );
    }
}
