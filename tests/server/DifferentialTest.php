<?php

namespace Yoke\Tests;

use PHPUnit\Framework\Attributes\DataProvider;
use Random\Engine\Mt19937;
use Random\Randomizer;

/** Yoke and nginx + PHP-FPM get the same scripts and the same bytes, and must give the same answers. */
final class DifferentialTest extends ServerTestCase
{
    private const INI = [
        'max_file_uploads' => 5,
        'max_input_nesting_level' => 8,
        'max_input_vars' => 50,
        'memory_limit' => '64M',
        'post_max_size' => '1M',
        'session.gc_probability' => 0,
        'upload_max_filesize' => '256K',
    ];

    private static NginxFpm $reference;
    private static array $cases;

    public static function setUpBeforeClass(): void
    {
        self::$cases = DifferentialCase::all();
        self::$reference = new NginxFpm(self::files(), self::INI);
    }

    public static function tearDownAfterClass(): void
    {
        self::$reference->stop();
    }

    public static function subjects(): array
    {
        $subjects = array_unique(array_map(fn ($name) => strstr($name, ':', true), array_keys(DifferentialCase::all())));
        return array_combine($subjects, array_chunk($subjects, 1));
    }

    /** @dataProvider subjects */
    #[DataProvider('subjects')]
    public function testAnswersAgree(string $subject): void
    {
        $yoke = $this->startYoke();
        $recycle = new DifferentialCase('OxPHP\Server\Worker::current()->scheduleExit();');
        foreach (array_filter(self::$cases, fn ($name) => str_starts_with($name, "$subject:"), ARRAY_FILTER_USE_KEY) as $name => $case) {
            $expected = $this->askReference($case);
            array_map($yoke->expectLog(...), $case->logs);
            $recycle->play($yoke);

            $this->assertSame($expected, $case->play($yoke), "$name: a fresh worker (+) differs from nginx + PHP-FPM (-)");
            $this->assertSame($expected, $case->play($yoke), "$name: a used worker (+) differs from nginx + PHP-FPM (-)");
        }
    }

    public function testNoCaseLeavesAnythingBehindForAnother(): void
    {
        $cases = self::$cases;
        $expected = array_map($this->askReference(...), $cases);
        $yoke = $this->startYoke();
        $random = new Randomizer(new Mt19937(1));
        $previous = 'the start';

        foreach ($random->shuffleArray([...array_keys($cases), ...array_keys($cases)]) as $name) {
            array_map($yoke->allowLog(...), $cases[$name]->logs);
            $this->assertSame($expected[$name], $cases[$name]->play($yoke), "'$name' after '$previous'");
            $previous = $name;
        }
    }

    /** The reference is asked in HTTP/1.1, since it is what PHP sees and sends that must not change. */
    public function testAnswersAgreeOverHttp2(): void
    {
        $onlyInHttp1 = '/^malformed:|HTTP\/1\.0|^protocol: (pipelined|byte by byte|empty line|Connection: close|100-continue)/';
        $yoke = $this->startYoke();
        foreach (array_filter(self::$cases, fn ($name) => !preg_match($onlyInHttp1, $name), ARRAY_FILTER_USE_KEY) as $name => $case) {
            $expected = $this->askReference($case);
            foreach ($expected['answers'] as &$answer) {
                $answer['body'] = str_replace("'HTTP/1.1'", "'HTTP/2'", $answer['body']);
                $answer['reason'] = $case->sameReason ? '' : null;
            }
            unset($answer);
            array_map($yoke->expectLog(...), $case->logs);
            $this->assertSame($expected, $case->play($yoke, overHttp2: true), $name);
        }
    }

    public function testClassicModeAgreesInAnyOrder(): void
    {
        $cases = self::$cases;
        $expected = array_map(fn ($case) => $this->askReference($case, isClassic: true), $cases);
        $yoke = $this->startYoke(['WORKER_MODE_ENABLED' => null]);
        $previous = 'the start';

        foreach ([...array_keys($cases), ...(new Randomizer(new Mt19937(2)))->shuffleArray(array_keys($cases))] as $name) {
            array_map($yoke->expectLog(...), $cases[$name]->logs);
            $this->assertSame($expected[$name], $cases[$name]->play($yoke), "'$name' after '$previous'");
            $previous = $name;
        }
    }

    private function askReference(DifferentialCase $case, bool $isClassic = false): array
    {
        $outcome = $case->play(self::$reference);
        $errors = self::$reference->takeErrors();
        $unexplained = $errors;
        foreach ($case->logs as $pattern) {
            $matching = array_filter($errors, fn ($error) => LogLine::textMatches($pattern, $error));
            $this->assertNotEmpty($matching, "The case is wrong: PHP-FPM does not log '$pattern'");
            $unexplained = array_diff($unexplained, $matching);
        }
        $this->assertSame([], $unexplained, 'The case is wrong: PHP-FPM logs more than it declares');
        $this->assertSame($case->status, end($outcome['answers'])['status'], 'The case is wrong about the status');
        $this->assertSame($case->refused, $outcome['runs of the script'] === 0, 'The case is wrong about reaching PHP');
        foreach ($case->yokeStatus === null || $isClassic ? [] : array_keys($outcome['answers']) as $index) {
            $outcome['answers'][$index]['status'] = $case->yokeStatus;
        }
        return $outcome;
    }

    private function startYoke(array $env = []): Server
    {
        return $this->server('', env: $env + ['ENTRY_FILE' => '{dir}/public/index.php'], ini: self::INI, files: self::files())
            ->allowLog('Worker request failed');
    }

    private static function files(): array
    {
        return ['public/index.php' => file_get_contents(__DIR__ . '/fixtures/differential/index.php')];
    }
}
